// Gets answers from the `source`. Each is kept under its run, path and parameters, so that nothing
// can be drawn for a question other than its own.

const MOST_KEPT = 24;
const requests = new Map();

/** An error that asking again would only repeat. */
class Refusal extends Error {}

class Request {
  data;
  error;
  nUsers = 0;
  nFailures = 0;

  constructor(path, parameters, parse) {
    Object.assign(this, { path, parameters, parse });
  }

  get isFailing() {
    return this.nFailures > 0;
  }

  /** A slow answer is asked for less often, so that the page never keeps the process busy. */
  get isDue() {
    if (!this.asked) return true;
    const { outline, timing } = source;
    if (!timing) return false;
    const { boundary, sales, ended, took } = this.asked;
    const age = performance.now() - ended;
    if (this.isFailing) return age >= timing.poll;
    if (boundary !== outline.boundary && !/\/\d+$/.test(this.path)) return age >= took;
    const isOpen = this.data?.is_open ?? Boolean(this.error);
    return isOpen && sales !== outline.sales && age >= Math.max(timing.refresh, 10 * took);
  }

  async load() {
    const { boundary, sales } = source.outline;
    const [started, aborter] = [performance.now(), (this.aborter = new AbortController())];
    try {
      const patience = 4 * 2 ** Math.min(this.nFailures, 5);
      const answer = await source.ask(this.path, this.parameters, aborter.signal, patience);
      Object.assign(this, { data: this.parse(answer), error: null, nFailures: 0 });
    } catch (error) {
      if (aborter.signal.aborted) return;
      this.error = error.message;
      if (error instanceof Refusal) Object.assign(this, { data: null, nFailures: 0 });
      else this.nFailures++;
    }
    const ended = performance.now();
    Object.assign(this, {
      asked: { boundary, sales, ended, took: ended - started },
      aborter: null,
    });
    draw();
  }

  release() {
    if (--this.nUsers) return;
    this.aborter?.abort();
    this.aborter = null;
  }
}

/** The request for a path, in the chosen group. With no path, nothing is asked. */
function useAnswer(path, parameters = {}, parse = (answer) => answer) {
  parameters = { group: state.group, ...parameters };
  const key = JSON.stringify([source.outline.run, path, parameters]);
  const request = path ? (requests.get(key) ?? new Request(path, parameters, parse)) : null;
  if (request) {
    requests.delete(key);
    requests.set(key, request);
  }
  useLayoutEffect(() => {
    if (!request) return;
    request.nUsers++;
    const unused = [...requests].filter(([, each]) => !each.nUsers && each.asked);
    for (const [old] of unused.slice(0, -MOST_KEPT)) requests.delete(old);
    return () => request.release();
  }, [request]);
  useLayoutEffect(() => {
    if (request && !request.aborter && request.isDue) request.load();
  });
  return request;
}

const isAnyFailing = () => [...requests.values()].some((each) => each.nUsers && each.isFailing);

/** Draws an answer with the function that it is given, or says why there is none or it is old. */
function Answer({ request, children: show }) {
  const { data, error, isFailing } = request;
  const failure = `${data ? "This may be out of date" : "This could not be loaded"}: ${error}.`;
  return html`
    ${error && html`<${Notice}>${isFailing ? `${failure} Trying again.` : error}<//>`}
    ${data ? show(data) : !error && html`<p class="empty waiting" aria-busy="true">Loading…</p>`}
  `;
}
