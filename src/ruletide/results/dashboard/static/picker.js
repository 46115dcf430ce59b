// A box that chooses exactly one product. A name that only resembles the text is offered, not taken.

const MOST_CHOICES = 8;

function parseCatalogue(answer) {
  const countsAs = new Map(answer.counts_as);
  return { ...answer, countsAs, products: [...new Set([...answer.items, ...countsAs.keys()])] };
}

const useCatalogue = (isNeeded = true) => useAnswer(isNeeded && "catalogue", {}, parseCatalogue);

/** The items with every word of the text, and the one that it names, if there is only one. */
function findItems(items, plainNames, text) {
  const words = withoutAccents(text).split(" ");
  const alike = items.filter((_, at) => words.every((word) => plainNames[at].includes(word)));
  const sameLetters = items.filter((_, at) => plainNames[at] === words.join(" "));
  const [exact] =
    [(name) => name, fold, withoutAccents]
      .map((form) => sameLetters.filter((item) => form(nameOf(item)) === form(text)))
      .find((found) => found.length === 1) ?? [];
  const choices = new Set([exact ?? [], sameLetters, alike.slice(0, MOST_CHOICES)].flat());
  return { exact, choices: [...choices].slice(0, MOST_CHOICES) };
}

function Picker({ id, label, list, onPick }) {
  const [text, setText] = useState("");
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(-1);
  const [wasEntered, setEntered] = useState(false);
  const catalogue = useCatalogue(isOpen);
  const items = catalogue?.data?.[list];
  const plainNames = useMemo(() => items?.map((item) => withoutAccents(nameOf(item))), [items]);
  const { exact, choices } = useMemo(
    () => (items ? findItems(items, plainNames, text) : { choices: [] }),
    [items, text],
  );
  const type = (typed, open = true) => {
    setText(typed);
    setOpen(open);
    setActive(-1);
    setEntered(false);
  };
  const pick = (item) => {
    type("", false);
    onPick(item);
  };
  // Enter may come before the names have.
  useLayoutEffect(() => {
    if (wasEntered && exact !== undefined) pick(exact);
  }, [wasEntered, exact]);

  function onKeyDown(event) {
    if (event.key === "Escape") return setOpen(false);
    if (event.key === "Enter" && active in choices) return pick(choices[active]);
    if (event.key === "Enter" && exact !== undefined) return pick(exact);
    if (event.key === "Enter" && text.trim()) setEntered(true);
    else if (/^Arrow(Up|Down)$/.test(event.key))
      setActive(stepped(event, active, choices.length) ?? -1);
    else return;
    setOpen(true);
    draw();
  }

  // Both handlers draw at once, since a scanner's next key can come before Preact would.
  function onInput({ target }) {
    type(target.value);
    draw();
  }

  let hint = catalogue?.error ?? (items ? null : "Loading…");
  if (items && !choices.length) hint = "No product has such a name.";
  else if (items && wasEntered) hint = "No product has exactly this name. Choose one:";
  return html`<div class="picker">
    <input
      id=${id}
      role="combobox"
      aria-label=${label}
      aria-expanded=${isOpen}
      aria-controls=${`${id}-choices`}
      aria-activedescendant=${active in choices ? `${id}-${active}` : null}
      placeholder=${label}
      autocomplete="off"
      value=${text}
      onInput=${onInput}
      onClick=${() => setOpen(true)}
      onBlur=${() => setOpen(false)}
      onKeyDown=${onKeyDown}
    />
    <div class="choices" hidden=${!isOpen} onMouseDown=${(event) => event.preventDefault()}>
      <p class="hint" role="status">${hint}</p>
      <ul id=${`${id}-choices`} role="listbox" aria-label=${label}>
        ${choices.map(
          (item, at) =>
            html`<li
              id=${`${id}-${at}`}
              role="option"
              aria-selected=${at === active}
              onClick=${() => pick(item)}
            >
              ${nameOf(item)}
            </li>`,
        )}
      </ul>
    </div>
  </div>`;
}
