"""pluggy's call order and wrappers work on every hook, and errors name the right plugin."""

import functools
from types import SimpleNamespace

import pytest

import ruletide
from ruletide import Miner, PluginError, Rejected, hookimpl
from ruletide.hooks.registry import Registry

#: For each hook that returns objects, a function that makes one with a given name.
MAKERS = {
    "ruletide_algorithms": lambda name: SimpleNamespace(name=name, mine=lambda view, task: name),
    "ruletide_metrics": lambda name: ruletide.metric(lambda r: 1, name=name),
    "ruletide_sources": lambda name: type(name, (ruletide.Source,), {"name": name}),
    "ruletide_sinks": lambda name: type(name, (ruletide.Sink,), {"name": name}),
    "ruletide_readers": lambda name: type(name, (ruletide.Reader,), {"name": name}),
    "ruletide_decoders": lambda name: type(name, (ruletide.Decoder,), {"name": name}),
}
HOOKS = [*MAKERS, "ruletide_snapshot", "ruletide_rejected"]
every_hook = pytest.mark.parametrize("hook", HOOKS)
collecting_hooks = pytest.mark.parametrize("hook", MAKERS)
both_styles = pytest.mark.parametrize("style", ["wrapper", "hookwrapper"])
every_place = pytest.mark.parametrize("place", [{}, {"tryfirst": True}, {"trylast": True}], ids=str)


def plugin(name, hook, function, **options):
    return SimpleNamespace(__name__=name, **{hook: hookimpl(**options)(function)})


def call(hook, *plugins):
    """Have the hook called once. Returns the registrations, if it collects any."""
    if hook in MAKERS:
        return getattr(Registry(plugins), hook.removeprefix("ruletide_"))
    miner = Miner(window=ruletide.Tumbling(1), plugins=plugins)
    return miner.add(["tea"]) if hook == "ruletide_snapshot" else miner.remove("r1")


def recorder(name, hook, calls, **options):
    return plugin(name, hook, lambda: calls.append(name), **options)


def recording_wrapper(name, hook, calls, **options):
    def wrapper():
        calls.append(f"<{name}")
        result = yield
        calls.append(f"{name}>")
        return result

    return plugin(name, hook, wrapper, **options)


@every_hook
def test_plugins_are_called_in_order_but_for_tryfirst_and_trylast(hook):
    calls = []
    last = recorder("last", hook, calls, trylast=True)
    first = recorder("first", hook, calls, tryfirst=True)
    call(hook, last, recorder("a", hook, calls), recorder("b", hook, calls), first)
    assert calls == ["first", "a", "b", "last"]


@every_hook
@both_styles
def test_wrappers_run_around_the_plain_functions(hook, style):
    calls, kind = [], {style: True}
    call(
        hook,
        recorder("plain", hook, calls, tryfirst=True),
        recording_wrapper("inner", hook, calls, trylast=True, **kind),
        recording_wrapper("a", hook, calls, **kind),
        recording_wrapper("b", hook, calls, **kind),
        recording_wrapper("outer", hook, calls, tryfirst=True, **kind),
    )
    assert " ".join(calls) == "<outer <a <b <inner plain inner> b> a> outer>"


@collecting_hooks
@both_styles
@every_place
def test_a_wrapper_filters_and_adds_and_each_object_keeps_its_plugin(hook, style, place):
    make = MAKERS[hook]

    def offer():
        yield from map(make, ["kept", "dropped", "replaced"])

    def edited(results):
        [offered] = [objects for objects in results if objects[0].name == "kept"]
        assert [obj.name for obj in offered] == ["kept", "dropped", "replaced"]
        others = [objects for objects in results if objects is not offered]
        return [*others, offered[:1], map(make, ["added", "replaced"])]

    def wrapper():
        return edited((yield))

    def hookwrapper():
        outcome = yield
        outcome.force_result(edited(outcome.get_result()))

    editor = plugin("editor", hook, locals()[style], **{style: True}, **place)
    bystander = recording_wrapper("bystander", hook, [], wrapper=True)
    found = call(hook, bystander, editor, plugin("maker", hook, offer))
    new = {name: each.plugin for name, each in found.items() if name not in call(hook)}
    assert new == {"kept": "maker", "added": "editor", "replaced": "editor"}


@collecting_hooks
def test_a_clash_with_what_a_wrapper_adds_names_both_plugins(hook):
    def add():
        return [*(yield), [MAKERS[hook]("twin")]]

    maker = plugin("maker", hook, lambda: [MAKERS[hook]("twin")])
    with pytest.raises(PluginError, match="'twin' comes from both 'maker' and 'adder'"):
        call(hook, plugin("adder", hook, add, wrapper=True), maker)


@every_hook
@both_styles
def test_an_error_that_passes_through_a_wrapper_names_only_its_source(hook, style):
    bystander = recording_wrapper("bystander", hook, [], **{style: True})
    with pytest.raises(PluginError, match=f"^{hook} of the plugin 'faulty' failed: ZeroDivision"):
        call(hook, bystander, plugin("faulty", hook, lambda: 1 / 0))


def fails_before():
    raise PluginError("its own")
    yield


def fails_after():
    yield
    raise KeyError


def never_yields():
    yield from ()


def yields_twice():
    yield
    yield


@every_hook
@both_styles
@every_place
@pytest.mark.parametrize("faulty", [fails_before, fails_after, never_yields])
@pytest.mark.filterwarnings("ignore::pluggy.PluggyTeardownRaisedWarning")
def test_a_wrapper_that_fails_is_named(hook, style, place, faulty):
    outer, inner = (recording_wrapper(name, hook, [], wrapper=True, **place) for name in "ab")
    with pytest.raises(PluginError, match=f"^{hook} of the plugin 'faulty' failed"):
        call(hook, outer, plugin("faulty", hook, faulty, **{style: True}, **place), inner)


@every_hook
@both_styles
def test_a_wrapper_that_yields_twice_is_located(hook, style):
    with pytest.raises(PluginError, match=r"'yields_twice' .*test_dispatch.py:\d+ has second"):
        call(hook, plugin("faulty", hook, yields_twice, **{style: True}))


@collecting_hooks
@pytest.mark.parametrize("results", [None, [["text"]]])
def test_a_wrapper_that_returns_rubbish_is_named(hook, results):
    def wrapper():
        yield
        return results

    with pytest.raises(PluginError, match=f"^{hook} of the plugin 'faulty' failed"):
        call(hook, plugin("faulty", hook, wrapper, wrapper=True))


@every_place
def test_every_snapshot_listener_is_called_before_a_wrapper_sees_the_first_error(place):
    hook, calls = "ruletide_snapshot", []

    def watch():
        with pytest.raises(PluginError, match="'one' failed") as caught:
            yield
        calls.extend(caught.value.__notes__)

    one, two = (plugin(name, hook, lambda: 1 / 0) for name in ("one", "two"))
    watcher = plugin("watcher", hook, watch, wrapper=True, **place)
    call(hook, watcher, one, two, recorder("sound", hook, calls))
    assert calls[0] == "sound"
    assert "'two' failed" in calls[1]


@both_styles
def test_a_wrapper_alone_does_not_handle_a_rejection(style):
    hook, calls = "ruletide_rejected", []
    with pytest.raises(Rejected):
        call(hook, recording_wrapper("alone", hook, calls, **{style: True}))
    assert calls == ["<alone", "alone>"]


def test_a_wrapper_alone_gets_snapshots():
    calls = []
    call("ruletide_snapshot", recording_wrapper("alone", "ruletide_snapshot", calls, wrapper=True))
    assert calls == ["<alone", "alone>"]


def test_methods_of_equal_plugins_get_the_arguments_that_they_name():
    calls = []

    class Handler:
        def __eq__(self, other):
            return True

        @hookimpl
        def ruletide_rejected(self, reason):
            calls.append(reason)

        @hookimpl(specname="ruletide_rejected", wrapper=True)
        def around(self, error):
            calls.append(error.event.id)
            return (yield)

    twice = Handler()
    call("ruletide_rejected", twice, twice, Handler())
    assert calls == ["r1", "r1", "unknown_id", "unknown_id"]


def test_a_wrapper_that_is_no_generator_is_refused_on_loading():
    with pytest.raises(PluginError, match=r"(?s)the plugin 'faulty'.*not a generator function"):
        Miner(plugins=[plugin("faulty", "ruletide_snapshot", lambda: None, wrapper=True)])


def test_registries_that_share_the_installed_plugins_have_their_own_algorithms():
    first, second = (Registry().algorithms["incremental"].obj for _ in range(2))
    assert first is not second


def test_hooks_may_be_decorated_static_or_class_methods():
    calls = []

    def decorated(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments))

    class Handler:
        @hookimpl
        @decorated
        def ruletide_rejected(this, reason):
            calls.append(reason)

        @hookimpl(specname="ruletide_rejected")
        @staticmethod
        def static(reason):
            calls.append(reason)

        @classmethod
        @hookimpl(specname="ruletide_rejected")
        def on_class(cls, reason):
            calls.append(reason)

    call("ruletide_rejected", Handler())
    assert calls == ["unknown_id"] * 3
