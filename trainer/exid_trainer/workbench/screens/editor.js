// The editor of one rule file. It sends its whole text, with the text that this was edited from, so
// no lost message can leave the two sides apart. Until that is answered, the browser holds both.
import * as CM from "nicegui-codemirror";
import { language } from "/assets/language.js";

const WATCH_MILLISECONDS = 700;
const AWAY = "The workbench cannot be reached. This browser holds your typing, and saves it once the workbench is open again.";

class Beside extends CM.WidgetType {
  constructor(words, classes) {
    super();
    Object.assign(this, { words, classes });
  }
  eq(other) {
    return other.words === this.words && other.classes === this.classes;
  }
  toDOM() {
    return Object.assign(document.createElement("span"), { className: this.classes, textContent: this.words });
  }
}

const setMarks = CM.StateEffect.define();
const marks = CM.StateField.define({
  create: () => CM.Decoration.none,
  update: (old, change) => change.effects.find((each) => each.is(setMarks))?.value ?? old.map(change.changes),
  provide: (field) => CM.EditorView.decorations.from(field),
});

export default {
  props: { name: String, folder: String, start: String, line: Number, patterns: Array },
  emits: ["opened", "saved"],
  data: () => ({ conflicts: [], trouble: "", remark: "", isSaved: true }),
  template: `
    <div>
      <div v-if="trouble" class="notice error unsent" role="alert"><q-icon name="cancel" /><p>{{ trouble }}</p></div>
      <div v-if="conflicts.length" class="notice warning conflict unsent" role="alert">
        <q-icon name="warning" />
        <div>
          <p>The same lines of {{ name }} were changed elsewhere. Your typing is kept, and is not in the file until you choose.</p>
          <div v-for="[mine, theirs] in conflicts" class="pair">
            <div><b>Here</b><pre>{{ mine || "(removed)" }}</pre></div>
            <div><b>Elsewhere</b><pre>{{ theirs || "(removed)" }}</pre></div>
          </div>
          <div class="actions">
            <q-btn no-caps outline color="primary" label="Keep mine" @click="settle('mine')" />
            <q-btn no-caps outline color="primary" label="Keep the other" @click="settle('theirs')" />
          </div>
        </div>
      </div>
      <div ref="frame" class="editor"></div>
      <p class="note saving" role="status"><b>{{ isSaved ? "Saved." : "Not saved yet." }}</b> {{ remark }}</p>
    </div>`,
  mounted() {
    this.base = this.start;
    this.view = new CM.EditorView({
      doc: this.start,
      parent: this.$refs.frame,
      extensions: [
        CM.basicSetup,
        CM.keymap.of([CM.indentWithTab]),
        CM.EditorView.lineWrapping,
        CM.EditorView.contentAttributes.of({ "aria-label": "The rule file" }),
        CM.EditorView.updateListener.of((change) => change.docChanged && !this.isTaking && this.typed()),
        language(this.patterns),
        marks,
      ],
    });
    // Each editor holds a lock on its own key while it lives, so what has no lock was left behind.
    this.prefix = `exid-rules/${this.folder}/${this.name}/`;
    this.key = this.prefix + crypto.randomUUID();
    navigator.locks.request(this.key, () => new Promise((resolve) => (this.release = resolve)));
    this.timer = setInterval(this.watch, WATCH_MILLISECONDS);
    addEventListener("beforeunload", this.leaving);
    if (this.line) this.goTo(this.line);
    this.$emit("opened");
    this.watch();
  },
  unmounted() {
    clearInterval(this.timer);
    removeEventListener("beforeunload", this.leaving);
    this.release?.();
    this.view.destroy();
  },
  methods: {
    text() {
      return this.view.state.doc.toString();
    },
    typed() {
      this.remark = "";
      this.hold();
      this.send();
    },
    hold() {
      const { base, unanswered } = this;
      this.isSaved = this.text() === base && !unanswered;
      this.isHeld = true;
      try {
        if (this.isSaved) localStorage.removeItem(this.key);
        else localStorage.setItem(this.key, JSON.stringify({ base, unanswered, text: this.text() }));
      } catch {
        this.isHeld = false;
      }
    },
    leaving(event) {
      if (!this.isSaved && !this.isHeld) event.preventDefault();
    },
    async watch() {
      for (const key of Object.keys(localStorage).filter((each) => each.startsWith(this.prefix) && each !== this.key)) {
        await navigator.locks.request(key, { ifAvailable: true }, (lock) => lock && this.takeOver(key));
      }
      if (!this.conflicts.length || this.unanswered) this.send();
    },
    takeOver(key) {
      const held = JSON.parse(localStorage.getItem(key));
      if (!held || !this.isSaved) return;
      // An answer that is on its way is about the text before this.
      this.turn = {};
      Object.assign(this, { base: held.base, unanswered: held.unanswered });
      this.take({ from: 0, to: this.view.state.doc.length, insert: held.text });
      this.remark = "Typing that this browser had kept is back.";
      this.hold();
      localStorage.removeItem(key);
    },
    take(changes) {
      this.isTaking = true;
      this.view.dispatch({ changes });
      this.isTaking = false;
    },
    settle(winner) {
      this.winner = winner;
      this.send();
    },
    async send() {
      if (this.isSending) return;
      this.isSending = true;
      try {
        while (await this.exchange());
      } finally {
        this.isSending = false;
      }
    },
    // Returns whether there is more to send. A text that got no answer may have been saved, so it
    // is sent again as it was: what has been typed since is an edit of that.
    async exchange() {
      const { name, base, winner } = this, turn = (this.turn = {});
      const text = this.unanswered?.text ?? this.text();
      if (text !== base) this.unanswered ??= { text, edit: crypto.randomUUID() };
      this.hold();
      let answer, reply;
      try {
        const body = JSON.stringify({ name, base, text: text === base ? null : text, winner, edit: this.unanswered?.edit });
        answer = await fetch("/text", { method: "POST", body, headers: { "Content-Type": "application/json" } });
        reply = answer.status === 400 ? await answer.text() : await answer.json();
        if (!answer.ok && answer.status !== 400) throw new Error(answer.statusText);
      } catch {
        this.trouble = AWAY;
        return false;
      }
      if (turn !== this.turn) return true;
      const isLatest = text === this.text();
      this.unanswered = null;
      this.trouble = answer.ok ? "" : `Your typing is not saved. ${reply}`;
      this.conflicts = reply.conflicts ?? [];
      if (answer.ok && !this.conflicts.length) {
        // With newer typing, the file's other changes wait for the next exchange.
        if (isLatest && reply.hunks.length) this.merge(reply.hunks);
        this.base = isLatest ? this.text() : text;
        this.winner = isLatest ? null : winner;
        if (this.base !== base) this.$emit("saved");
      }
      this.hold();
      return !isLatest || this.winner !== winner && !!this.winner;
    },
    merge(hunks) {
      // As if every line had an end, which keeps the cursor's own line untouched.
      const { doc } = this.view.state, at = (line) => (line < doc.lines ? doc.line(line + 1).from : doc.length + 1);
      const changes = hunks.map(([start, end, lines]) => ({ from: at(start), to: at(end), insert: lines.map((l) => `${l}\n`).join("") }));
      const padded = CM.ChangeSet.of({ from: doc.length, insert: "\n" }, doc.length).compose(CM.ChangeSet.of(changes, doc.length + 1));
      this.take(padded.compose(CM.ChangeSet.of({ from: padded.newLength - 1, to: padded.newLength }, padded.newLength)));
      this.remark = "Changes that were made elsewhere have come in. The text before them is among the earlier versions.";
      if (this.latest) this.mark(...this.latest);
    },
    // If typing has gone on, the places are out of date, and newer ones are on their way.
    mark(text, specs) {
      this.latest = [text, specs];
      if (text !== this.text()) return;
      const ranges = specs.map(({ from, to, words, classes }) =>
        to === undefined
          ? CM.Decoration.widget({ widget: new Beside(words, classes), side: 1 }).range(from)
          : CM.Decoration.mark({ class: classes, attributes: { title: words } }).range(from, to),
      );
      this.view.dispatch({ effects: setMarks.of(CM.Decoration.set(ranges, true)) });
    },
    goTo(number) {
      const line = this.view.state.doc.line(Math.min(Math.max(number, 1), this.view.state.doc.lines));
      this.view.dispatch({ selection: { anchor: line.to }, effects: CM.EditorView.scrollIntoView(line.from, { y: "center" }) });
      this.view.focus();
    },
  },
};
