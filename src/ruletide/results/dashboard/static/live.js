// The served page's source: it asks the process, and polls it for its windows and health.

// A fragment never reaches a server or its logs.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  sessionStorage.token = decodeURIComponent(token.replace(/%(?![0-7][0-9a-f])/gi, "%25"));
}

const source = {
  /** In milliseconds. Only a live page has it. */
  timing: JSON.parse(document.getElementById("data").text),
  outline: null,
  isLocked: false,
  wrongToken: false,
  /** While the process is not answering: when it last did, or true if it never has. */
  silentSince: null,
  refusal: null,

  /** `patience` is the number of timeouts to wait for. */
  async ask(path, parameters, signal, patience) {
    const query = Object.entries(parameters).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => [name, value]),
    );
    const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
    const timeout = AbortSignal.timeout(patience * this.timing.timeout);
    let response, body;
    try {
      const options = { headers, signal: signal ? AbortSignal.any([signal, timeout]) : timeout };
      response = await fetch(`dashboard/${path}?${new URLSearchParams(query)}`, options);
      this.isLocked = response.status === 401;
      this.wrongToken = this.isLocked && "Authorization" in headers;
      body = await response.json();
    } catch {
      throw new Error("the process did not answer");
    }
    if (response.ok) return body;
    const mayPass = response.status >= 500 || this.isLocked;
    throw new (mayPass ? Error : Refusal)(body.error);
  },
};

async function follow(answeredAt = null) {
  if (!document.hidden || !source.outline) {
    try {
      source.outline = await source.ask("outline", {}, null, 1);
      [answeredAt, source.silentSince] = [new Date(), null];
    } catch (error) {
      source.refusal = error instanceof Refusal ? error.message : null;
      source.silentSince = answeredAt ?? true;
    }
    draw();
  }
  setTimeout(follow, source.timing.poll, answeredAt);
}

takeToken();
addEventListener("hashchange", takeToken);
start();
follow();
