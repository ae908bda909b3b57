// A surface that pans and zooms, by pointer or by keyboard.
import { type Selection, select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Point } from "../model/layout";

const MARGIN = 32;
/** Below this scale the names cannot be read. */
const LEGIBLE = 0.6;
const STEP = 80;
const ARROWS: Record<string, [number, number]> = {
  ArrowLeft: [STEP, 0],
  ArrowRight: [-STEP, 0],
  ArrowUp: [0, STEP],
  ArrowDown: [0, -STEP],
};

interface Props {
  width: number;
  height: number;
  /** What to keep in view when the whole is too large to read. */
  focus?: Point;
  children: ComponentChildren;
}

export function Canvas({ width, height, focus, children }: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const sheet = useRef<HTMLDivElement>(null);
  const behaviour = useMemo(
    () =>
      zoom<HTMLElement, unknown>()
        .scaleExtent([0.02, 2])
        .on("zoom", ({ transform: { x, y, k } }: D3ZoomEvent<HTMLElement, unknown>) => {
          sheet.current?.style.setProperty("transform", `translate(${x}px, ${y}px) scale(${k})`);
        }),
    [],
  );
  const surface = (): Selection<HTMLElement, unknown, null, undefined> => select(frame.current as HTMLElement);
  const show = (around?: Point): void => {
    const { clientWidth, clientHeight } = frame.current as HTMLElement;
    const fit = Math.min(1, (clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
    const [scale, { x, y }] = around && fit < LEGIBLE ? [0.85, around] : [fit, { x: width / 2, y: height / 2 }];
    behaviour.transform(
      surface(),
      zoomIdentity
        .translate(clientWidth / 2, clientHeight / 2)
        .scale(scale)
        .translate(-x, -y),
    );
  };
  useLayoutEffect(() => void surface().call(behaviour), [behaviour]);
  useLayoutEffect(() => show(focus), [width, height, focus?.x, focus?.y]);

  const pan = (x: number, y: number): void => {
    const scale = zoomTransform(frame.current as HTMLElement).k;
    behaviour.translateBy(surface(), x / scale, y / scale);
  };
  const press = (event: KeyboardEvent): void => {
    const arrow = ARROWS[event.key];
    if (!arrow) return;
    event.preventDefault();
    pan(...arrow);
  };
  /** Brings what the Tab key has reached into view. */
  const follow = ({ target }: FocusEvent): void => {
    if (!(target instanceof HTMLAnchorElement && target.matches(":focus-visible"))) return;
    const [box, view] = [target.getBoundingClientRect(), (frame.current as HTMLElement).getBoundingClientRect()];
    const shortfall = (low: number, high: number): number => Math.max(0, low + MARGIN) + Math.min(0, high - MARGIN);
    pan(
      shortfall(view.left - box.left, view.right - box.right),
      shortfall(view.top - box.top, view.bottom - box.bottom),
    );
  };
  return (
    <section class="canvas" aria-label="Pipeline" onKeyDown={press} onFocusIn={follow}>
      <div class="row zoom">
        <button type="button" aria-label="Zoom in" onClick={() => behaviour.scaleBy(surface(), 1.4)}>
          +
        </button>
        <button type="button" aria-label="Zoom out" onClick={() => behaviour.scaleBy(surface(), 1 / 1.4)}>
          −
        </button>
        <button type="button" onClick={() => show()}>
          Fit
        </button>
      </div>
      <div class="view" ref={frame}>
        <div class="sheet" ref={sheet}>
          {children}
        </div>
      </div>
    </section>
  );
}
