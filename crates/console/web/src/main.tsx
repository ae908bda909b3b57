// Shows the sign-in form of index.html, or the console.
import "./styles/index.css";
import { render } from "preact";
import { App } from "./App";
import { Visit } from "./api/visit";
import { messageOf } from "./format";
import { restoreTheme } from "./theme";

const gate = document.getElementById("gate") as HTMLElement;
const root = document.getElementById("console") as HTMLElement;
const form = document.getElementById("sign-in") as HTMLFormElement;
const refusal = document.getElementById("refusal") as HTMLElement;
let visit: Visit | null = null;

function show(next: Visit | null, message = ""): void {
  visit = next;
  render(visit && <App visit={visit} signOut={signOut} />, root);
  gate.hidden = visit !== null;
  refusal.textContent = message;
  refusal.hidden = message === "";
  if (visit) return;
  document.title = "Sign in · Freshet";
  form.querySelector("input")?.focus();
}

function expire(): void {
  if (!visit) return;
  void visit.end();
  show(null, "Your session has ended. Sign in again.");
}

function signOut(): void {
  void visit?.end();
  show(null);
  sessionStorage.clear();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = new FormData(form);
  const field = (name: string): string => String(fields.get(name));
  const button = form.querySelector("button") as HTMLButtonElement;
  button.disabled = true;
  try {
    show(await Visit.begin({ account: field("account"), user: field("user"), password: field("password") }, expire));
    form.reset();
  } catch (error) {
    show(null, messageOf(error));
  } finally {
    button.disabled = false;
  }
});

restoreTheme();
show(Visit.resume(expire));
