// Templates, names and numbers. Preact makes every name a text node, and never reads it as HTML.

const { useLayoutEffect, useMemo, useRef, useState, useId } = preactHooks;
// Unlike HTML, a template drops the line breaks beside a tag or a value.
const html = htm.bind(preact.h);

// An item is held as its key: its name, quoted if that could be read as an int.
const nameOf = (item) => {
  try {
    return item.startsWith('"') ? JSON.parse(item) : item;
  } catch {
    return item;
  }
};
const namesOf = (items) => items.map(nameOf).join(", ");

/** Text without differences of case and spacing, as Python's `fold` gives it. */
const fold = (text) =>
  text.normalize("NFKC").toUpperCase().toLowerCase().trim().replace(/\s+/g, " ");
const withoutAccents = (text) =>
  fold(text)
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "");

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
const brief = formatter({ maximumSignificantDigits: 3 });
const many = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;
