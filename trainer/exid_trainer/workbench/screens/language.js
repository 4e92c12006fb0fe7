// Teaches CodeMirror the language: colours from the TextMate grammar, and completion.
import { Decoration, EditorState, ViewPlugin } from "nicegui-codemirror";

const LONGEST_COLOURED = 2000;

function colouring(patterns) {
  const rules = patterns.map(({ match, name, captures }) => {
    const [group, scope] = name ? [0, name] : Object.entries(captures).map(([at, each]) => [at, each.name])[0];
    return { expression: new RegExp(match, "gd"), group, mark: Decoration.mark({ class: `is-${scope.split(".")[0]}` }) };
  });
  function* marksOn(line) {
    const text = line.text.slice(0, LONGEST_COLOURED);
    for (let from = 0; ; ) {
      let first = null;
      for (const rule of rules) {
        rule.expression.lastIndex = from;
        const found = rule.expression.exec(text);
        if (found?.[0] && (!first || found.index < first.found.index)) first = { rule, found };
      }
      if (!first) return;
      const [start, end] = first.found.indices[first.rule.group] ?? [];
      if (start < end) yield first.rule.mark.range(line.from + start, line.from + end);
      from = first.found.indices[0][1];
    }
  }
  function marksIn({ state: { doc }, viewport }) {
    const marks = [];
    for (let n = doc.lineAt(viewport.from).number; n <= doc.lineAt(viewport.to).number; n++) {
      marks.push(...marksOn(doc.line(n)));
    }
    return Decoration.set(marks);
  }
  return ViewPlugin.define(
    (view) => ({
      marks: marksIn(view),
      update(change) {
        if (change.docChanged || change.viewportChanged) this.marks = marksIn(change.view);
      },
    }),
    { decorations: (plugin) => plugin.marks },
  );
}

async function complete(context) {
  const word = context.matchBefore(/[\p{L}_][\p{L}\p{N}_]*/u);
  if (!word && !context.explicit && !context.matchBefore(/(->|==) $/)) return null;
  // Python counts code points.
  const offset = [...context.state.sliceDoc(0, context.pos)].length;
  const options = await fetch(`/completions?offset=${offset}`, { method: "POST", body: context.state.doc.toString() })
    .then((answer) => answer.json())
    .catch(() => []);
  // After a whole word, Enter must start a new line.
  const isWhole = (typed) => options.some(({ label }) => label === typed);
  if (word && isWhole(word.text) && !context.explicit) return null;
  const validFor = (typed) => /^[\p{L}\p{N}_]*$/u.test(typed) && !isWhole(typed);
  return { from: word ? word.from : context.pos, options, validFor };
}

export const language = (patterns) => [
  colouring(patterns),
  EditorState.languageData.of(() => [{ autocomplete: complete, commentTokens: { line: "#" } }]),
];
