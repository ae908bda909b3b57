// node tests/screenshots.js FOLDER: every page, in both themes and at two widths, to be looked at.
import { shop } from "./shop.js";
import { Stage } from "./stage.js";

const TABLE = "table/MAIN/PUBLIC/REVENUE?tab=";
const TABS = ["details", "history", "graph", "definition", "columns", "preview", "program", "grants"];
const PAGES = {
  overview: "overview",
  graph: `graph?node=${encodeURIComponent('"MAIN"."PUBLIC"."NET_REVENUE"')}`,
  ...Object.fromEntries(TABS.map((tab) => [`table-${tab}`, TABLE + tab])),
  failing: "table/MAIN/PUBLIC/CLEAN_REFUNDS?tab=history",
  costs: "costs?days=2",
  explorer: "explorer/MAIN/PUBLIC",
};

const stage = await Stage.start();
await stage.sql(...shop(36));
for (const colorScheme of ["light", "dark"]) {
  for (const width of [1280, 800]) {
    const page = await stage.open("", { colorScheme, viewport: { width, height: 800 } });
    const shoot = async (name) => {
      await page.waitForTimeout(600);
      await page.waitForFunction(() => !document.querySelector(".loading"));
      await page.screenshot({
        path: `${process.argv[2]}/${name}-${colorScheme}-${width}.png`,
        fullPage: name === "costs",
      });
    };
    await shoot("sign-in");
    await page.signIn("admin");
    await page.sees("recommendation");
    for (const [name, address] of Object.entries(PAGES)) {
      await page.visit(address);
      await shoot(name);
    }
    await page.visit("worksheet");
    await page
      .getByLabel("SQL")
      .fill(
        "-- The largest orders\nSELECT * FROM regional_orders WHERE region <> 'Asia' ORDER BY amount DESC LIMIT 50;",
      );
    await page.press("Run");
    await shoot("worksheet");
    await page.visit(TABLE);
    await page.press("Change lag");
    await page.getByRole("dialog").getByRole("textbox").fill("1 hour");
    await shoot("action");
  }
}
await stage.stop();
