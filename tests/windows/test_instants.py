"""Reading many times at once gives what reading each does."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from ruletide.ingest.times import instant_of, instants_of
from ruletide.model.errors import Rejected

CLOCK_CHANGES = 1_774_746_000, 1_792_890_000
SECONDS = [change + step * 301.7 for change in CLOCK_CHANGES for step in range(-80, 80)]
FORMS = {
    "seconds": lambda moment: moment.timestamp(),
    "milliseconds": lambda moment: int(moment.timestamp() * 1000),
    "digits": lambda moment: str(int(moment.timestamp() * 1000)),
    "aware": lambda moment: moment.astimezone(UTC),
    "naive": lambda moment: moment.replace(tzinfo=None),
    "aware text": lambda moment: moment.isoformat(),
    "naive text": lambda moment: moment.replace(tzinfo=None).isoformat(),
    "whole seconds": lambda moment: moment.isoformat(timespec="seconds"),
    "minutes": lambda moment: moment.replace(tzinfo=None).isoformat(" ", "minutes"),
    "zulu": lambda moment: f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}789Z",
    "one offset": lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}-03:30",
    "mixed text": lambda moment: moment.isoformat()[: 19 if moment.second % 2 else None],
}


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("Europe/London"), ZoneInfo("America/St_Johns")])
@pytest.mark.parametrize("form", FORMS)
def test_many_at_once(zone, form):
    times = [FORMS[form](datetime.fromtimestamp(seconds, zone)) for seconds in SECONDS]
    assert instants_of(times, zone).tolist() == [instant_of(time, zone) for time in times]


@pytest.mark.parametrize(
    "bad", ["2026-02-30T07:00:00", "2026-02-03T07:00:60", "0999-02-03T07:00:00", "NaT", "now"]
)
def test_one_bad_time_among_many(bad):
    with pytest.raises(Rejected, match="is not ISO 8601"):
        instants_of(["2026-02-03T07:00:00"] * 1000 + [bad], UTC)
