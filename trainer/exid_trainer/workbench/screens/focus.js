// A control that is drawn afresh takes the keyboard's place from the one that it replaces.
let last = null;
addEventListener("focusin", ({ target }) => (last = target.closest(".q-menu") ? last : target));
new MutationObserver(() => {
  const label = last && !last.isConnected && last.getAttribute("aria-label");
  if (!label || document.activeElement !== document.body) return;
  const alike = document.querySelectorAll(`${last.tagName}[aria-label]`);
  [...alike].find((each) => each.getAttribute("aria-label") === label)?.focus({ preventScroll: true });
}).observe(document.body, { childList: true, subtree: true });
