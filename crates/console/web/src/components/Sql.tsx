import { classHighlighter, highlightCode } from "@lezer/highlight";
import type { ComponentChildren, VNode } from "preact";
import { language } from "../model/dialect";

export function Sql({ text }: { text: string }): VNode {
  const pieces: ComponentChildren[] = [];
  highlightCode(
    text,
    language.parser.parse(text),
    classHighlighter,
    (piece, classes) => pieces.push(classes ? <span class={classes}>{piece}</span> : piece),
    () => pieces.push("\n"),
  );
  return <pre class="sql">{pieces}</pre>;
}
