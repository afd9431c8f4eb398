// This asks the server about the setting, and drops any answer that a change has overtaken.

const REST_MS = 120; // without a change, before the held-out error is asked for

/** The server's answer, which holds a message if there is no other. With no setting, the request is a GET. */
export async function ask(path, setting, signal) {
  const headers = { "Content-Type": "application/json" };
  const request = setting && { method: "POST", headers, body: JSON.stringify(setting) };
  try {
    const response = await fetch(`api/${path}`, { ...request, signal });
    return response.ok ? await response.json() : { message: await response.text(), isFault: true };
  } catch {
    return { message: "The server has stopped. Run mercer explore again.", isFault: true };
  }
}

export class Questions {
  #listener;
  #kind;
  #setting;
  #isFitting = false;
  #rest;
  #current = new AbortController(); // it is aborted at each change, which also stops the server's work on slow answers
  #numbering = 0; // counts the changes that renumber the points, after which an older fit describes none of them

  /** `listener` has fitted(answer, start) and judged(answer), which get the fit and the held-out error. */
  constructor(listener) {
    this.#listener = listener;
  }

  /** One fit is asked for at a time, and always of the newest setting, so that a slow one builds no queue. */
  async changed(kind, setting, areRenumbered) {
    [this.#kind, this.#setting] = [kind, setting];
    this.#numbering += areRenumbered;
    this.#current.abort();
    this.#current = new AbortController();
    clearTimeout(this.#rest);
    if (this.#isFitting) return;
    this.#isFitting = true;
    document.body.setAttribute("aria-busy", true);
    let answer;
    for (let asked; asked !== this.#current; ) {
      asked = this.#current;
      const start = performance.now(), numbering = this.#numbering;
      answer = await ask(`${this.#kind}/fit`, this.#setting);
      if (numbering === this.#numbering) this.#listener.fitted(answer, start);
    }
    this.#isFitting = false;
    document.body.setAttribute("aria-busy", false);
    if (answer.model) this.#rest = setTimeout(() => this.#judge(), REST_MS);
    else this.#listener.judged({});
  }

  /** The answer to a slow question; or null, as soon as the setting changes or the `signal` withdraws it. */
  async askSlow(question, signal) {
    const either = AbortSignal.any([this.#current.signal, ...(signal ? [signal] : [])]);
    const answer = await ask(`${this.#kind}/${question}`, this.#setting, either);
    return either.aborted ? null : answer;
  }

  async #judge() {
    const answer = await this.askSlow("held-out");
    if (answer) this.#listener.judged(answer);
  }
}
