import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Stage } from "./stage.js";

const MARKUP = `<img src=x onerror=alert(1)><u>"a.b/?#%'\\</u>`;
const name = (kind) => `"${kind}${MARKUP.replaceAll('"', '""')}"`;
const text = `'${MARKUP.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;
const path = (...kinds) => kinds.map((kind) => encodeURIComponent(kind + MARKUP)).join("/");

let stage;
before(async () => {
  stage = await Stage.start();
  const options = `TARGET_LAG = '1 hour' WAREHOUSE = ${name("w")} COMMENT = ${text}`;
  await stage.sql(
    `CREATE WAREHOUSE ${name("w")} WAREHOUSE_SIZE = LARGE`,
    `CREATE DATABASE ${name("d")} COMMENT = ${text}`,
    `CREATE SCHEMA ${name("s")} COMMENT = ${text}`,
    `CREATE TABLE ${name("t")} COMMENT = ${text} AS SELECT ${text} AS ${name("c")}, '1' AS n`,
    `CREATE DYNAMIC TABLE ${name("a")} ${options} AS SELECT ${name("c")}, n::INT AS n FROM ${name("t")}`,
    `CREATE DYNAMIC TABLE ${name("b")} ${options} AS SELECT * FROM ${name("a")}`,
    `CREATE DYNAMIC TABLE ${name("gone")} ${options} AS SELECT * FROM ${name("a")}`,
    `DROP DYNAMIC TABLE ${name("gone")}`,
    `CREATE ROLE ${name("r")}`,
    `GRANT SELECT ON DYNAMIC TABLE ${name("a")} TO ROLE ${name("r")}`,
    `CREATE TASK ${name("k")} SCHEDULE = '5 MINUTES' AS SELECT ${text}`,
    "CREATE STAGE plain",
    `CREATE PIPE ${name("p")} AS COPY INTO ${name("t")} FROM @plain`,
    `CREATE SHARE ${name("h")} COMMENT = ${text}`,
    "CALL SYSTEM$WAIT(3, 'HOURS')",
    `INSERT INTO ${name("t")} VALUES ('', ${text})`,
    "CALL SYSTEM$WAIT(1, 'HOURS')",
  );
});
after(() => stage.stop());

async function showsItAsText(page, within) {
  await page.sees("<img src=x onerror=alert(1)><u>", within);
  await page.waitForFunction(() => !document.querySelector(".loading"));
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  assert.equal(await page.locator("u, img[src=x]").count(), 0);
}

test("HTML in names, comments, values and errors is text on every page", () =>
  stage.as("admin", "worksheet", async (page) => {
    await page.getByLabel("SQL").fill(`SELECT * FROM ${name("d")}.${name("s")}.${name("t")}`);
    await page.press("Run");
    await showsItAsText(page, page.getByRole("table"));

    const table = `table/${path("d", "s", "a")}?tab=`;
    const pages = {
      table: [
        ...[
          "overview",
          "overview?tab=dropped",
          "explorer",
          "explorer?tab=tasks",
          "explorer?tab=pipes",
          "explorer?tab=shares",
        ],
        ...[`explorer/${path("d")}`, `explorer/${path("d", "s")}`, `explorer/${path("d", "s", "t")}`],
        ...["history", "columns", "preview", "program", "grants"].map((tab) => table + tab),
      ],
      ".facts": [`${table}details`],
      ".sql": [`${table}definition`],
      ".legend": ["costs"],
      ".canvas": [`${table}graph`, "graph"],
    };
    for (const [within, addresses] of Object.entries(pages)) {
      for (const address of addresses) {
        await page.visit(address);
        await page.reload();
        await showsItAsText(page, page.locator(within)).catch((error) => assert.fail(`${address}: ${error.message}`));
      }
    }

    assert.equal(await page.locator(".node").count(), 3);
    await page.locator(".node.source").click();
    await showsItAsText(page, page.locator("aside .facts"));
    await page.locator(".node.blocked").click();
    await showsItAsText(page, page.locator("aside .notice a"));
    await page.press("Suspend");
    await showsItAsText(page, page.getByRole("table", { name: "Estimated cost" }));
    await page.press("Suspend", page.getByRole("dialog"));
    await showsItAsText(page, page.locator(".news"));
  }));
