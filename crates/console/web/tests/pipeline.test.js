import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { shop } from "./shop.js";
import { PASSWORD, Stage } from "./stage.js";

let stage;
before(async () => {
  stage = await Stage.start();
  await stage.sql(...shop(4));
});
after(() => stage.stop());

const shown = async (name, column) =>
  (await stage.sql(`SHOW DYNAMIC TABLES LIKE '${name}' ->> SELECT "${column}" FROM $1`))[0]?.[0];
const rowOf = (page, name) =>
  page.getByRole("row").filter({ has: page.locator("a.name").getByText(name, { exact: true }) });
const names = (page) => page.locator("a.name").allTextContents();

async function confirm(page, verb) {
  await page.press(verb, page.getByRole("dialog"));
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

test("a stranger gets the form, and the address after signing in", async () => {
  const response = await fetch(stage.url);
  assert.match(await response.text(), /<input name="password" type="password"/);
  assert.match(response.headers.get("content-security-policy"), /default-src 'none'; script-src 'self'/);

  const page = await stage.open("table/MAIN/PUBLIC/REVENUE?tab=definition");
  await page.signIn("admin", "wrong");
  await page.sees(/Incorrect username or password/, page.getByRole("alert"));
  await page.signIn("admin");
  await page.sees(/group by region/i);
  await page.reload();
  await page.sees(/group by region/i);
  await page.press("Sign out");
  await page.reload();
  await page.getByLabel("Password").waitFor();
  assert.deepEqual([await page.getByText("REVENUE").count(), page.faults], [0, []]);
});

test("a failing table comes first, and those behind it name it", () =>
  stage.as("admin", "overview", async (page) => {
    await page.sees("3 need attention");
    assert.deepEqual((await names(page)).slice(0, 3), ["CLEAN_REFUNDS", "NET_REVENUE", "REFUNDS_BY_REGION"]);
    await page.sees("Failing", rowOf(page, "CLEAN_REFUNDS"));
    await page.sees("Fresh", rowOf(page, "REVENUE"));

    await page.getByRole("link", { name: "Graph" }).click();
    await page.locator(".node", { hasText: "NET_REVENUE" }).click();
    assert.equal(await page.locator("path.troubled").count(), 2);
    const pane = page.getByRole("complementary");
    await page.sees(/Held up by CLEAN_REFUNDS, which is failing/, pane);
    await pane.getByRole("link", { name: "CLEAN_REFUNDS" }).click();
    await page.getByRole("link", { name: "Refresh history" }).click();
    await page.sees(/'twelve' is not recognized/, page.getByRole("table", { name: "Refreshes" }));
    await page.getByRole("img", { name: "Lag against target" }).locator("canvas").waitFor();
  }));

test("search, filter and order are in the address", () =>
  stage.as("admin", "overview", async (page) => {
    await page.getByLabel("Search").fill("revenue");
    await page.press("Table");
    await page.press("Table");
    await page.reload();
    await page.sees("NET_REVENUE");
    assert.deepEqual(await names(page), ["REVENUE", "NET_REVENUE"]);
    await page.getByLabel("State").selectOption("failing");
    await page.sees("No table matches");
  }));

test("suspend and resume, by keyboard", () =>
  stage.as("admin", "overview", async (page) => {
    await page.getByLabel("Actions on BIG_ORDERS").press("Enter");
    for (const [verb, health, state] of [
      ["Suspend", "Suspended", "SUSPENDED"],
      ["Resume", "Fresh", "ACTIVE"],
    ]) {
      await page.getByRole("button", { name: verb, disabled: false }).press("Enter");
      const dialog = page.getByRole("dialog");
      await page.sees(`ALTER DYNAMIC TABLE "MAIN"."PUBLIC"."BIG_ORDERS" ${verb.toUpperCase()}`, dialog);
      await dialog.getByRole("table", { name: "What changes" }).waitFor();
      await dialog.getByRole("table", { name: "Estimated cost" }).waitFor();
      await dialog.getByRole("button", { name: verb }).press("Enter");
      await page.sees(health, rowOf(page, "BIG_ORDERS"));
      assert.equal(await shown("big_orders", "scheduling_state"), state);
    }
  }));

test("the overview follows a change that another client makes", () =>
  stage.as("admin", "overview", async (page) => {
    await page.sees("Fresh", rowOf(page, "BIG_ORDERS"));
    await stage.sql("ALTER DYNAMIC TABLE big_orders SUSPEND");
    await page.sees("Suspended", rowOf(page, "BIG_ORDERS"));
    await stage.sql("ALTER DYNAMIC TABLE big_orders RESUME");
  }));

test("a lag changes after its preview, and not before", () =>
  stage.as("admin", "table/MAIN/PUBLIC/BIG_ORDERS", async (page) => {
    await page.press("Change lag");
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Target lag").fill("soon'");
    await page.sees(/soon'/, dialog.getByRole("alert"));
    await dialog.getByLabel("Target lag").fill("6 hours");
    await page.sees(/2 hours → 6 hours/, dialog.getByRole("table", { name: "What changes" }));
    await page.sees(/1\d → 4/, dialog.getByRole("table", { name: "Estimated cost" }));
    assert.equal(await shown("big_orders", "target_lag"), "2 hours");
    await confirm(page, "Change lag");
    await page.sees("6 hours");
    assert.equal(await shown("big_orders", "target_lag"), "6 hours");
  }));

test("refresh, move, transfer, drop and undrop", () =>
  stage.as("admin", "table/MAIN/PUBLIC/BIG_ORDERS", async (page) => {
    const before = await shown("big_orders", "data_timestamp");
    await page.press("Refresh");
    await page.getByRole("table", { name: "What changes" }).waitFor();
    assert.equal(await shown("big_orders", "data_timestamp"), before);
    await confirm(page, "Refresh");
    assert.notEqual(await shown("big_orders", "data_timestamp"), before);

    await page.press("Change warehouse");
    await page.getByRole("dialog").getByRole("combobox").selectOption("REPORTS");
    await confirm(page, "Change warehouse");
    await page.press("Transfer ownership");
    await page.getByRole("dialog").getByRole("combobox").selectOption("SYSADMIN");
    await confirm(page, "Transfer");
    await page.press("Drop");
    await confirm(page, "Drop");
    await page.sees("no such dynamic table");
    assert.equal(await shown("big_orders", "name"), undefined);

    await page.visit("overview?tab=dropped");
    await page.sees("Dropped on");
    await page.press("Undrop");
    await page.getByRole("table", { name: "Estimated cost" }).waitFor();
    await confirm(page, "Undrop");
    assert.deepEqual(
      [await shown("big_orders", "warehouse"), await shown("big_orders", "owner")],
      ["REPORTS", "SYSADMIN"],
    );
  }));

test("a recommendation is applied, and goes away", () =>
  stage.as("admin", "costs", async (page) => {
    const advice = page.getByRole("listitem").filter({ hasText: "Warehouse too large: REPORTS" });
    await page.sees(/Saves [\d,.]+ a month/, advice);
    for (const name of ["Credits by warehouse", "Credits by table", "Storage"])
      await page.getByRole("img", { name }).waitFor();
    await page.press("Apply…", advice);
    await page.getByRole("table", { name: "Estimated cost" }).waitFor();
    await confirm(page, "Apply");
    await advice.waitFor({ state: "detached" });
    assert.deepEqual(await stage.sql(`SHOW WAREHOUSES LIKE 'reports' ->> SELECT "size" FROM $1`), [["X-Small"]]);
  }));

test("a role that may only look", async () => {
  await stage.sql(
    "CREATE ROLE onlooker",
    "GRANT USAGE ON DATABASE main TO ROLE onlooker",
    "GRANT USAGE ON SCHEMA main.public TO ROLE onlooker",
    "GRANT MONITOR ON DYNAMIC TABLE revenue TO ROLE onlooker",
    `CREATE USER guest PASSWORD = '${PASSWORD}' DEFAULT_ROLE = onlooker`,
    "GRANT ROLE onlooker TO USER guest",
    "GRANT ROLE onlooker TO USER admin",
  );
  const mayOnlyLook = async (page) => {
    await page.sees(/^1 dynamic table$/);
    assert.deepEqual(await names(page), ["REVENUE"]);
    await page.visit("table/MAIN/PUBLIC/REVENUE?tab=history");
    await page.sees("Incremental", page.getByRole("table", { name: "Refreshes" }));
    await page.sees("This role may only look");
    assert.equal(await page.locator(".actions button:enabled").count(), 0);
    // It is the server that refuses.
    await page.getByRole("button", { name: "Suspend" }).evaluate((button) => button.removeAttribute("disabled"));
    await page.press("Suspend");
    await page.press("Suspend", page.getByRole("dialog"));
    await page.sees(/Insufficient privileges/, page.locator("dialog form > [role=alert]"));
    await page.keyboard.press("Escape");
    await page.visit("table/MAIN/PUBLIC/REVENUE?tab=preview");
    await page.sees(/not authorized|Insufficient privileges/, page.getByRole("alert"));
    await page.visit("table/MAIN/PUBLIC/NET_REVENUE");
    await page.sees("no such dynamic table");
  };
  await stage.as("guest", "overview", mayOnlyLook);
  await stage.as("admin", "overview", async (page) => {
    await page.getByLabel("Role").selectOption("ONLOOKER");
    await mayOnlyLook(page);
  });
  assert.equal(await shown("revenue", "scheduling_state"), "ACTIVE");
});

test("a session that ends leads back to the form", async () => {
  await stage.sql(`CREATE USER leaver PASSWORD = '${PASSWORD}'`);
  await stage.as("leaver", "overview", async (page) => {
    await page.sees("No dynamic tables for this role");
    await stage.sql("DROP USER leaver");
    await page.visit("explorer");
    await page.sees("Your session has ended");
  });
});
