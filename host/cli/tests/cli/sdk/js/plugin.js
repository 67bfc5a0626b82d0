import * as belay from "./belay.js";

export const visit = belay.tool(async (url) => {
  belay.progress(1, 2, "visiting");
  belay.log("a logged line");
  const counter = `${belay.state()}/visits`;
  const visits = `${belay.kind(counter) ? belay.readText(counter) : ""}x`;
  belay.writeFile(counter, visits);
  const options = { method: "POST", headers: { Authorization: "mine" }, body: "a".repeat(100_000) };
  const response = await belay.request(url, options);
  const greeting = belay.config("greeting");
  if (!greeting) throw new belay.ToolError("no greeting", { suggestion: "set one", retryable: true });
  return `${greeting} ${await response.text()} ${visits}`;
});

export const shuffle = belay.tool(() => {
  belay.makeFolder("a/b");
  belay.writeFile("a/b/c.txt", "é");
  belay.rename("a/b/c.txt", "c.txt");
  belay.remove("a/b");
  return [...belay.list("."), belay.readText("c.txt")];
});

export const relay = belay.tool((path) => JSON.stringify(belay.callTool("files.read-file", { path })));
