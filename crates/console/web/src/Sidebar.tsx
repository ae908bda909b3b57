import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Session } from "./api/session";
import { Icon } from "./components/Icon";
import { Choice } from "./components/parts";
import { useConsole } from "./context";
import { messageOf, words } from "./format";
import { useLoad } from "./loading";
import { address } from "./routes";

const PAGES = ["overview", "graph", "costs", "explorer", "worksheet"] as const;
const EVERY_ROLE = "";
const CHOSEN_ROLE = "role";

interface Identity {
  user: string;
  primaryRole: string;
  roles: string[];
  /** Whether every role of the user is active. */
  hasAll: boolean;
}

async function fetchIdentity(session: Session): Promise<Identity> {
  const rows =
    await session.rows(`SELECT CURRENT_USER() AS login, CURRENT_ROLE() AS primary_role, value::VARCHAR AS name,
    IS_ROLE_IN_SESSION(value::VARCHAR)::INT AS active FROM TABLE(FLATTEN(PARSE_JSON(CURRENT_AVAILABLE_ROLES())))`);
  return {
    user: rows[0]?.text("login") ?? "",
    primaryRole: rows[0]?.text("primary_role") ?? "",
    roles: rows.map((row) => row.text("name")),
    hasAll: rows.every((row) => row.number("active") === 1),
  };
}

function Role({ roleChanged }: { roleChanged(): void }): VNode | null {
  const { visit, changed } = useConsole();
  const { value: identity } = useLoad("identity", fetchIdentity);
  // A role that inherits all others looks like all of them together, so the choice is remembered.
  const [chosen, setChosen] = useState(sessionStorage.getItem(CHOSEN_ROLE));
  if (!identity) return null;
  const { user, primaryRole, roles, hasAll } = identity;
  const choose = async (role: string): Promise<void> => {
    try {
      await visit.assume(role === EVERY_ROLE ? null : role);
      sessionStorage.setItem(CHOSEN_ROLE, role);
      setChosen(role);
      roleChanged();
      changed();
    } catch (error) {
      changed(messageOf(error));
    }
  };
  const choices = roles.map((role): [string, string] => [role, role]);
  return (
    <div class="field role">
      <span class="muted small">{user} as</span>
      <Choice
        label="Role"
        value={hasAll && chosen !== primaryRole ? EVERY_ROLE : primaryRole}
        of={[[EVERY_ROLE, "All my roles"], ...choices]}
        choose={choose}
      />
    </div>
  );
}

interface Props {
  page: string;
  roleChanged(): void;
  changeTheme(): void;
  signOut(): void;
}

export function Sidebar({ page, roleChanged, changeTheme, signOut }: Props): VNode {
  const { dark } = useConsole();
  const section = page === "table" ? "overview" : page;
  const theme = dark ? "Light theme" : "Dark theme";
  return (
    <header class="sidebar">
      <a class="brand" href={address("overview")}>
        <img src="/icon.svg" alt="" width="24" height="24" />
        Freshet
      </a>
      <nav aria-label="Pages">
        {PAGES.map((name) => (
          <a key={name} href={address(name)} aria-current={name === section ? "page" : undefined}>
            <Icon shape={name} />
            {words(name)}
          </a>
        ))}
      </nav>
      <div class="visitor">
        <Role roleChanged={roleChanged} />
        <div class="row">
          <button type="button" onClick={signOut}>
            Sign out
          </button>
          <button type="button" aria-label={theme} title={theme} onClick={changeTheme}>
            <Icon shape="theme" />
          </button>
        </div>
        <a class="muted small licences" href="/licences.txt">
          Licences
        </a>
      </div>
    </header>
  );
}
