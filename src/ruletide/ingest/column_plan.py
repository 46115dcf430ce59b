"""Choosing the columns of a table that are loaded as lines, and the SQL that gives each."""

from __future__ import annotations

from ruletide.ingest.advice import advise
from ruletide.ingest.cell_kinds import are_times
from ruletide.ingest.column_roles import ColumnRoles
from ruletide.ingest.column_search import is_property_of
from ruletide.ingest.database import RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.ids import outlet_columns, splits_lines
from ruletide.ingest.labels import ItemRules, item_pattern
from ruletide.ingest.normalise import LineFilter, line_filters
from ruletide.ingest.options import ReadOptions, WindowReadOptions
from ruletide.ingest.table import Report
from ruletide.ingest.time_roles import EvidentTime, evident_time, time_tags_among
from ruletide.ingest.times import has_date
from ruletide.ingest.unused_columns import unused_value_columns
from ruletide.ingest.voids import REFUNDED, VOIDED
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText

# Joins the parts of a basket's id, and a one-hot column's name to its cell.
UNIT_SEPARATOR = "\x1f"
_TIME_SAMPLE = 20


class ColumnPlan:
    """The columns of the SQL table `lines`, whose `names` grow as each source adds its own.

    They are `item`, and as needed `basket`, `quantity`, `amount` or `price`, `customer`, `op`,
    `time`, `clock`, `negative` and `unaligned`; and `tag0`, `filter0`, `outlet0` and so on for the
    members of `tags`, `filters` and `outlets`. Those in `texts` are not typed as numbers in every
    source.
    """

    def __init__(self, db: ScratchDatabase, options: ReadOptions, report: Report) -> None:
        self._db, self._options, self._report = db, options, report
        self._is_timed = isinstance(options, WindowReadOptions) and options.is_timed
        self._takes_dates = isinstance(options, WindowReadOptions) and options.takes_dates
        self.keeps_ids = isinstance(options, WindowReadOptions) and options.keeps_ids
        self.names: list[str] = []
        self.texts: set[str] = set()
        self.tags: list[str] = []
        self.time_tags: list[str] = []
        self.filters: list[LineFilter] = []
        self.outlets: list[str] = []
        self.item_rules = ItemRules()
        #: Whether each basket must have a time. Otherwise times only tell ids apart.
        self.uses_time = False
        #: Whether an id that comes again much later, or from another shop, is another basket's.
        self.splits_ids = False

    def columns_of(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        """Return the expression for each column of `lines` in one source, by its name there."""
        options = self._options
        if not self.names:
            self.time_tags = time_tags_among(options.tag, raw.column_names)
            self.tags = [raw.column(tag).name for tag in options.tag if tag not in self.time_tags]
            self.uses_time = self._is_timed or any(options.time) or bool(self.time_tags)
            self.uses_time |= self._takes_dates and evident_time_of(raw, roles).is_clear
            are_sales = raw.is_json and roles.layout != "long"
            self.splits_ids = are_sales or splits_lines(options, self.uses_time)
        item = self._item_column(roles)
        columns = {"item": item}
        if roles.basket:
            columns["basket"] = basket_id_column(roles.basket)
        columns |= self._time_columns(raw, roles) | self._value_columns(raw, roles)
        columns |= {f"tag{i}": raw.column(name) for i, name in enumerate(self.tags)}
        columns |= self._filter_columns(raw, roles) | self._outlet_columns(raw, roles)
        if roles.unused_numeric:
            columns["negative"] = self._first_negative_column(roles.unused_numeric)
        if roles.layout == "long":
            self._report.unused = unused_value_columns(raw, columns)
        if not item.is_list and (nested := [c.name for c in columns.values() if c.is_list]):
            raise InputError(f"{raw.name}: {nested[0]!r} holds lists, but the items do not.")
        self.texts.update(name for name, column in columns.items() if not column.is_number)
        self.names += [name for name in columns if name not in self.names]
        return {name: columns.get(name) or RawColumn(name, "''") for name in self.names}

    def _time_columns(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        names = self._options.time
        if not names and (self.uses_time or self.keeps_ids or (roles.basket and self.splits_ids)):
            evident = evident_time_of(raw, roles)
            names = evident.names
            needs_clock = self._is_timed and not self._takes_dates
            if self.uses_time and evident.will_do(needs_clock, self.time_tags):
                self._report.guessed["time"] = " and ".join(map(repr, names))
            elif self.uses_time:
                names = ()
        columns = [_single(raw.column(name)) for name in names if name]
        if self.uses_time and not columns:
            raise self._no_time(raw, evident_time_of(raw, roles))
        for column in columns if self.uses_time else ():
            if column.time_problem:
                raise InputError(f"{raw.name}: in {column.name!r}, " + column.time_problem)
        return dict(zip(("time", "clock"), columns, strict=False))

    def _no_time(self, raw: RawTable, evident: EvidentTime) -> InputError:
        user = "a window or step of time" if self._is_timed else f"the tag {self.time_tags[0]!r}"
        others = [(c.name,) for c in raw.columns if are_times(c.sample) and has_date(c.sample[0])]
        found = dict.fromkeys(filter(None, [evident.names, *others]))
        template = "Use {}."
        if evident.names and not evident.has_clock:
            # A date alone would put a day's sales in one hour.
            found = {evident.names: None} if self._is_timed else {}
            template = "If it is in a column that has no time of day, use {}."
        otherwise = OptionText("No column was found for {time}. {}", raw.describe_columns())
        advice = advise(template, *({"time": names} for names in found), otherwise=otherwise)
        return InputError(f"{raw.name}: {user} needs each basket's time." + advice)

    def _value_columns(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        """Return the columns of quantities, money, customers and ops."""
        options, columns = self._options, {}
        if roles.quantity:
            columns["quantity"] = roles.quantity
        elif options.quantity:
            problem = "{}: quantities need a row per item, as with {layout}."
            raise InputError(OptionText(problem, raw.name, layout="long"))
        defaults = {"amount": raw.amounts}
        if raw.is_json:  # the fields of an event
            defaults = {"amount": "amounts", "customer": "customer", "op": "op"}
        for role in "amount", "price", "customer", "op":
            typed, default = getattr(options, role), defaults.get(role)
            if typed:
                columns[role] = raw.column(typed)
            elif typed is None and default in raw.column_names:
                columns[role] = raw.column(default)
        if options.price:
            columns.pop("amount", None)
        for role in columns.keys() & {"amount", "price"}:
            if roles.layout != "long" and not columns[role].is_list:
                problem = (
                    "{}: {!r} has one value for a whole basket, and {} needs one for each item."
                )
                raise InputError(OptionText(problem, raw.name, columns[role].name, Option(role)))
        if raw.amounts is None and roles.items[0].is_list:
            columns |= _unaligned_column(roles.items[0], columns)
        return columns

    def _filter_columns(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        others = [column.name for column in raw.columns if column not in roles.items]
        filters, skip = line_filters(self._options, others, _item_name(roles))
        rules = ItemRules.of(self._options, skip, are_split=bool(roles.item_separator))
        has_names = not raw.is_verbatim and roles.layout != "onehot"
        self.item_rules = rules._replace(finds_voids=rules.finds_voids and has_names)
        columns = {}
        for each in filters:
            is_guessed = each.reason in (VOIDED, REFUNDED)
            if is_guessed and others.count(each.column) > 1:
                continue
            column = raw.column(each.column)
            if is_guessed and column.is_list and roles.layout == "long":
                continue
            known = [(fold(other.column), other.reason) for other in self.filters]
            if (key := (fold(each.column), each.reason)) not in known:
                self.filters.append(each._replace(column=column.name))
            columns[f"filter{[*known, key].index(key)}"] = column
        return columns

    def _outlet_columns(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        names = outlets_of(raw, roles, self._options, not self.splits_ids) if roles.basket else []
        self.outlets += [name for name in names if name not in self.outlets]
        return {f"outlet{self.outlets.index(name)}": raw.column(name) for name in names}

    def _item_column(self, roles: ColumnRoles) -> RawColumn:
        """Return a column of each row's one item, or of its list of items."""
        if roles.layout == "long":
            return roles.items[0]
        if roles.layout == "onehot":
            sql = self._one_hot_sql(roles.items)
        elif roles.is_bracketed:
            sql = f"nullif(trim({roles.items[0].sql}), '')::VARCHAR[]"
        elif len(roles.items) == 1 and roles.items[0].is_list:
            sql = roles.items[0].sql
        else:
            sql = f"[{', '.join(column.sql for column in roles.items)}]"
        if roles.item_separator:
            pattern = self._db.bind(item_pattern(roles.item_separator))
            separator = self._db.bind(roles.item_separator)
            items = f"""CASE WHEN contains(cell, '(')
                THEN regexp_extract_all(cell || {separator}, {pattern}, 1)
                ELSE string_split(coalesce(cell, ''), {separator}) END"""
            sql = f"flatten(list_transform({sql}, lambda cell: {items}))"
        return RawColumn("item", sql, is_list=True)

    def _first_negative_column(self, columns: list[RawColumn]) -> RawColumn:
        """Return a column that names the first of `columns` that is below zero in each row."""
        names = (
            f"""CASE WHEN
                ({column.sql} < '0' OR suffix({column.sql}, '-') OR prefix({column.sql}, '−'))
                AND regexp_matches({column.sql}, '^ *[-−(].*[1-9]|[1-9](.*[^.,-])?-$')
                THEN {self._db.bind(column.name)} END, """
            for column in columns
        )
        return RawColumn("negative", f"coalesce({''.join(names)}'')")

    def _one_hot_sql(self, columns: list[RawColumn]) -> str:
        """Return SQL for a list of each column's name joined to its cell.

        Cells that plainly say no, which are most of them, are left out.
        """
        cells = ", ".join(
            f"""CASE WHEN {column.sql} NOT IN ('', '0', 'false', 'False')
                THEN {self._db.bind(column.name + UNIT_SEPARATOR)} || {column.sql} END"""
            for column in columns
        )
        filled = f"concat({', '.join(column.sql for column in columns)}) <> ''"
        return f"CASE WHEN {filled} THEN list_filter([{cells}], lambda cell: cell IS NOT NULL) END"


def evident_time_of(raw: RawTable, roles: ColumnRoles) -> EvidentTime:
    samples = {
        column.name: [
            as_json_number(cell) if raw.is_json and column.is_number else cell
            for cell in [*filter(str.strip, column.sample)][:_TIME_SAMPLE]
        ]
        for column in _other_columns(raw, roles)
    }
    while True:
        evident = evident_time(samples, _item_name(roles))
        # A stream goes by names, and JSON must be read as it would be there.
        if evident.is_clear or not evident.names or raw.is_json or roles.layout != "long":
            return evident
        if not is_property_of(roles.items[0], raw.column(evident.names[0]), tuple(roles.basket)):
            return evident
        del samples[evident.names[0]]


def outlets_of(
    raw: RawTable, roles: ColumnRoles, options: ReadOptions, must_be_tags: bool
) -> list[str]:
    names = [column.name for column in _other_columns(raw, roles)]
    return outlet_columns(options, names, _item_name(roles), must_be_tags)


def basket_id_column(columns: list[RawColumn]) -> RawColumn:
    """Return a column that joins the parts of an id, and is NULL if any part is blank."""
    parts = (f"nullif(trim({_single(column).sql}), '')" for column in columns)
    return RawColumn(columns[0].name, f" || '{UNIT_SEPARATOR}' || ".join(parts))


def as_json_number(cell: str) -> object:
    """Return the number whose text is in a cell, as a stream's message would have it."""
    return int(cell) if cell.isdigit() else float(cell) if cell else cell


def _unaligned_column(item: RawColumn, columns: dict[str, RawColumn]) -> dict[str, RawColumn]:
    """Return a column that names any role whose list in a row is not as long as that of items."""
    parent = item.name.rpartition(".")[0]
    cases = [
        f"WHEN len({column.sql}) <> len({item.sql}) THEN '{role}'"
        for role, column in columns.items()
        if column.is_list and role in ("quantity", "amount", "price")
        if not parent or column.name.rpartition(".")[0] != parent  # fields of one line always agree
    ]
    return {"unaligned": RawColumn("unaligned", f"CASE {' '.join(cases)} END")} if cases else {}


def _item_name(roles: ColumnRoles) -> str | None:
    return roles.items[0].name if len(roles.items) == 1 else None


def _other_columns(raw: RawTable, roles: ColumnRoles) -> list[RawColumn]:
    """Return the columns of single values, each with a name of its own, that hold no items."""
    names = raw.column_names
    others = (column for column in raw.columns if column not in roles.items and not column.is_list)
    return [column for column in others if names.count(column.name) == 1]


def _single(column: RawColumn) -> RawColumn:
    if column.is_list:
        raise InputError(f"{column.name!r} holds lists, where one value is needed.")
    return column
