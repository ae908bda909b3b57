// A signed-in user's two sessions. Their tokens last as long as the browser's tab.
import { type Credentials, Session, signIn, type Tokens } from "./session";
import { identifier } from "./sql";

const TOKENS = "tokens";

type Stored = Record<"pages" | "worksheet", Tokens>;

export class Visit {
  /** For all that the console asks by itself. */
  readonly pages: Session;
  /** A session apart, so that its transaction, USE and parameters disturb no page. */
  readonly worksheet: Session;

  private constructor(tokens: Stored, gone: () => void) {
    const save = (): void => sessionStorage.setItem(TOKENS, JSON.stringify(tokens));
    save();
    this.pages = new Session(tokens.pages, { renewed: save, gone });
    this.worksheet = new Session(tokens.worksheet, { renewed: save, gone });
  }

  static async begin(credentials: Credentials, gone: () => void): Promise<Visit> {
    const pages = await signIn(credentials, { QUERY_TAG: "console", TIMEZONE: "UTC" });
    return new Visit({ pages, worksheet: await signIn(credentials) }, gone);
  }

  static resume(gone: () => void): Visit | null {
    const stored = sessionStorage.getItem(TOKENS);
    return stored === null ? null : new Visit(JSON.parse(stored), gone);
  }

  /** Acts as `role` alone, or with every role of the user if it is null. */
  async assume(role: string | null): Promise<void> {
    for (const session of [this.worksheet, this.pages]) {
      if (role !== null) await session.run(`USE ROLE ${identifier(role)}`);
      await session.run(`USE SECONDARY ROLES ${role === null ? "ALL" : "NONE"}`);
    }
  }

  async end(): Promise<void> {
    sessionStorage.removeItem(TOKENS);
    await Promise.allSettled([this.pages.signOut(), this.worksheet.signOut()]);
  }
}
