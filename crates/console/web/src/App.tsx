// The frame around the pages: navigation, the role, dialogs and news.
import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { ActionDialog } from "./actions/ActionDialog";
import type { Action } from "./actions/actions";
import { LoadDialog } from "./actions/LoadDialog";
import type { Visit } from "./api/visit";
import { Empty } from "./components/parts";
import { type Console, ConsoleContext } from "./context";
import { LIVE, useLoad } from "./loading";
import { fetchPipeline } from "./model/pipeline";
import { Costs } from "./pages/Costs";
import { Explorer } from "./pages/Explorer";
import { GraphPage } from "./pages/Graph";
import { Overview } from "./pages/Overview";
import { TablePage } from "./pages/Table";
import { Worksheet } from "./pages/Worksheet";
import { address, type Route, useRoute } from "./routes";
import { Sidebar } from "./Sidebar";
import { isDark, switchTheme } from "./theme";

const NEWS_LASTS = 6000;

function PipelinePages({ route }: { route: Route }): VNode {
  const pipeline = useLoad("pipeline", fetchPipeline, LIVE);
  if (route.page === "graph") return <GraphPage pipeline={pipeline} route={route} />;
  if (route.page === "table") return <TablePage pipeline={pipeline} route={route} />;
  return <Overview pipeline={pipeline} route={route} />;
}

function Pages({ route }: { route: Route }): VNode | null {
  switch (route.page) {
    case "overview":
    case "graph":
    case "table":
      return <PipelinePages route={route} />;
    case "costs":
      return <Costs route={route} />;
    case "explorer":
      return <Explorer route={route} />;
    case "worksheet":
      return null;
    default:
      return (
        <Empty title="There is no such page">
          <a href={address("overview")}>Go to the overview</a>
        </Empty>
      );
  }
}

function useDroppedFile(offer: (file: File) => void): void {
  useEffect(() => {
    const handle = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      // The editor would otherwise paste the file.
      event.stopPropagation();
      const [file] = event.dataTransfer.files;
      if (file && event.type === "drop") offer(file);
    };
    const listening = new AbortController();
    for (const type of ["dragover", "drop"] as const)
      addEventListener(type, handle, { capture: true, signal: listening.signal });
    return () => listening.abort();
  }, [offer]);
}

export function App({ visit, signOut }: { visit: Visit; signOut(): void }): VNode {
  const route = useRoute();
  const [revision, setRevision] = useState(0);
  const [roleChanges, setRoleChanges] = useState(0);
  const [dark, setDark] = useState(isDark);
  const [action, propose] = useState<Action | null>(null);
  const [file, offerFile] = useState<File | null>(null);
  const [news, setNews] = useState("");
  useDroppedFile(offerFile);
  useEffect(() => {
    const timer = setTimeout(() => setNews(""), NEWS_LASTS);
    return () => clearTimeout(timer);
  }, [news]);

  const context = useMemo((): Console => {
    const changed = (news = ""): void => {
      setRevision((last) => last + 1);
      setNews(news);
    };
    return { visit, revision, dark, changed, propose, offerFile };
  }, [visit, revision, dark]);
  const changeTheme = (): void => {
    switchTheme();
    setDark(isDark());
  };
  const roleChanged = (): void => setRoleChanges((last) => last + 1);

  return (
    <ConsoleContext.Provider value={context}>
      <div class="frame">
        <Sidebar page={route.page} roleChanged={roleChanged} changeTheme={changeTheme} signOut={signOut} />
        <main class="page stack">
          {/* Nothing that one role was shown stays for the next. */}
          <Pages key={roleChanges} route={route} />
          {/* It stays while other pages show, so that a statement runs on and its result is kept. */}
          <Worksheet shown={route.page === "worksheet"} />
        </main>
      </div>
      {action && <ActionDialog action={action} close={() => propose(null)} />}
      {file && <LoadDialog key={file.name} file={file} close={() => offerFile(null)} />}
      <output class="news">{news}</output>
    </ConsoleContext.Provider>
  );
}
