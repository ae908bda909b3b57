// The SQL editor, on CodeMirror.
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { language, type Statement, statementsOf } from "../model/dialect";

const DRAFT = "draft";

const markFault = StateEffect.define<DecorationSet>();
const fault = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (marks, change) =>
    change.effects.find((effect) => effect.is(markFault))?.value ?? (change.docChanged ? Decoration.none : marks),
  provide: (field) => EditorView.decorations.from(field),
});

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName, tags.bool, tags.null], color: "var(--keyword)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.number, color: "var(--number)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const theme = EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "var(--code)" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { background: "var(--surface)", color: "var(--muted)", border: "none", padding: "0 6px" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-fault": {
    textDecoration: "underline wavy var(--failing)",
    background: "color-mix(in srgb, var(--failing) 15%, transparent)",
  },
});

/** Left to replace coloured text itself, Chromium adds inline styles, which the page's policy forbids. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

export class Editor {
  private readonly view: EditorView;

  constructor(host: HTMLElement, run: (statements: Statement[]) => void) {
    const runKey = (key: string, pick: () => Statement[]): { key: string; run(): boolean } => ({
      key,
      run: () => {
        run(pick());
        return true;
      },
    });
    // In a shadow root CodeMirror adopts its style sheet, and so needs no inline style.
    const root = host.attachShadow({ mode: "open" });
    this.view = new EditorView({
      root,
      parent: root,
      doc: sessionStorage.getItem(DRAFT) ?? "",
      extensions: [
        keymap.of([
          runKey("Mod-Enter", () => this.chosen()),
          runKey("Mod-Shift-Enter", () => this.all()),
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        language,
        syntaxHighlighting(colours),
        lineNumbers(),
        history(),
        bracketMatching(),
        placeholder("SELECT 'Hello';"),
        fault,
        theme,
        typeOverSelection,
        EditorView.contentAttributes.of({ "aria-label": "SQL" }),
        EditorView.updateListener.of(
          ({ docChanged, state }) => docChanged && sessionStorage.setItem(DRAFT, state.doc.toString()),
        ),
      ],
    });
  }

  all(): Statement[] {
    return statementsOf(this.view.state.doc.toString());
  }

  /** Those that are selected, or else the one at the cursor. */
  chosen(): Statement[] {
    const { from, to, empty } = this.view.state.selection.main;
    if (!empty) return statementsOf(this.view.state.sliceDoc(from, to), from);
    const all = this.all();
    const begun = all.filter((statement) => statement.from <= from);
    return begun.length > 0 ? begun.slice(-1) : all.slice(0, 1);
  }

  /** Underlines the word at `position` and puts the cursor there. Gives the place in words. */
  showFault(position: number): string {
    const { state } = this.view;
    const from = Math.max(0, Math.min(position, state.doc.length - 1));
    const to = Math.min(state.doc.length, Math.max(from + 1, state.wordAt(from)?.to ?? 0));
    const marks = Decoration.set(to > from ? Decoration.mark({ class: "cm-fault" }).range(from, to) : []);
    this.view.dispatch({ effects: markFault.of(marks), selection: { anchor: from }, scrollIntoView: true });
    const line = state.doc.lineAt(from);
    return `Line ${line.number}, column ${from - line.from + 1}`;
  }

  clearFault(): void {
    this.view.dispatch({ effects: markFault.of(Decoration.none) });
  }

  focus(): void {
    this.view.focus();
  }

  destroy(): void {
    this.view.destroy();
  }
}
