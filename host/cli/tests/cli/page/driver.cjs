// Drives headless Chromium for a test: each line of stdin is a script that has `page`, and gets a line of JSON back.
/* global process */

const { execSync } = require("node:child_process");
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

(async () => {
  const executablePath = execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const faults = [];
  page.on("dialog", (dialog) => (faults.push(`a dialog: ${dialog.message()}`), dialog.dismiss()));
  page.on("pageerror", (error) => faults.push(`${error.stack}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  const press = (name) => page.getByRole("button", { name, exact: true }).first().click();
  const see = (text) => page.getByText(text).first().waitFor();
  const Script = (async () => {}).constructor;
  for await (const line of createInterface({ input: process.stdin })) {
    const run = async () => new Script("page", "press", "see", JSON.parse(line))(page, press, see);
    const value = await run().catch(async (error) => faults.push(`${error}\n${await page.innerText("body")}`));
    console.log(JSON.stringify({ value, faults }));
  }
  await browser.close();
})();
