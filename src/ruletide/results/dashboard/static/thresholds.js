// The three thresholds, each a box and a slider. One that is untouched shows the snapshot's own.

const THRESHOLDS = {
  support: {
    unit: 100,
    stops: [0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 50],
  },
  confidence: { unit: 100, stops: Array.from({ length: 21 }, (_, step) => 5 * step) },
  lift: { unit: 1, stops: [0, 1, 1.1, 1.25, 1.5, 2, 3, 4, 5, 7.5, 10, 15, 20, 50] },
};

class Thresholds {
  /** What the user has set, as shares. */
  least = {};

  constructor(onChange) {
    for (const [name, { unit, stops }] of Object.entries(THRESHOLDS)) {
      const [box, slider] = [$(name), $(`${name}-slider`)];
      slider.max = stops.length - 1;
      slider.oninput = () => (box.value = stops[slider.value]);
      slider.onchange = box.onchange = () => {
        if (!box.reportValidity()) return;
        if (box.value) this.least[name] = Number((box.value / unit).toPrecision(12));
        else delete this.least[name];
        onChange();
      };
    }
  }

  /** Whether they ask for rules that the snapshot was not mined for. */
  areBelow(rules) {
    const { support, confidence } = this.least;
    const count = Math.ceil(support * rules.n_baskets * (1 - 1e-12));
    return Math.max(count, 1) < rules.min_count || confidence < (rules.min_confidence ?? Infinity);
  }

  show(rules) {
    const own = {
      support: rules.n_baskets ? Math.min(rules.min_count / rules.n_baskets, 1) : 1,
      confidence: rules.min_confidence ?? 0,
      lift: 0,
    };
    for (const [name, { unit, stops }] of Object.entries(THRESHOLDS)) {
      const [box, slider] = [$(name), $(`${name}-slider`)];
      const value = Number(
        (unit * (this.least[name] ?? own[name])).toPrecision(name in this.least ? 12 : 3),
      );
      if (document.activeElement === slider) continue;
      if (document.activeElement !== box) box.value = value;
      slider.value = Math.max(
        stops.findLastIndex((stop) => stop <= value),
        0,
      );
    }
  }
}
