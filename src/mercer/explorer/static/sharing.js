// These take the state off the page, as a link or as a script, and bring a link's state onto it.

import { byId, write } from "./elements.js";

const LESSON_HELP = `This link holds the lesson as it is now, without your address or its secret. Anyone who runs
  mercer explore can open it below, or add it to the end of their own address.`;
const DATA_HELP = "Only lessons have links, so that your file stays private. Copy Python keeps this model.";

/** Put text on the clipboard, and say whether the browser allowed it. */
async function copied(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}

/** Copy the script in the server's answer, or show it if that fails. `notify` gets what there is to tell. */
export async function copyScript({ python, purpose, message }, notify) {
  if (!python) return notify(`There is no script to copy. ${message}`, true);
  if (await copied(python)) return notify(`Copied a Python script that ${purpose}.`);
  const text = byId("script").querySelector("textarea");
  text.value = python;
  byId("script").showModal();
  text.select();
}

/** `ownLink()` gives the scene's link, or null. `open(link)` shows a link's state, or throws a RangeError. */
export function offerLinks(ownLink, open) {
  const tell = (text, isAlarm) => write("link-message", text, isAlarm);

  byId("link").addEventListener("click", () => {
    const link = ownLink();
    byId("link-help").textContent = link ? LESSON_HELP : DATA_HELP;
    byId("own-link").value = link ?? "";
    byId("own-link").parentElement.hidden = !link;
    byId("given-link").value = "";
    tell("");
    byId("links").showModal();
    byId(link ? "copy-link" : "given-link").focus();
  });

  byId("copy-link").addEventListener("click", async () => {
    if (await copied(byId("own-link").value)) return tell("Copied the link.");
    byId("own-link").select();
    tell("The browser kept its clipboard closed. Copy the link from its box.", true);
  });

  byId("link-form").addEventListener("submit", (event) => {
    event.preventDefault();
    try {
      open(byId("given-link").value);
      byId("links").close();
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      tell(`That link cannot be opened: ${error.message}.`, true);
    }
  });
}
