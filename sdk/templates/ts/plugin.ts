// The tools that wit/world.wit describes. `tool` turns whatever one throws into its error.

import { readText, tool } from "./belay.js";

interface Counts {
  words: number;
  lines: number;
}

export const countWords = tool((path: string): Counts => {
  const text = readText(path);
  return { words: text.match(/\S+/g)?.length ?? 0, lines: text.match(/.*\n|.+/g)?.length ?? 0 };
});
