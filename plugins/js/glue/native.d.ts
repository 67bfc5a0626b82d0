// What ../interpreter gives the glue. A string that stands for an object is JSON.

declare const __native: {
  cwd: string;
  variables: [string, string][];
  onRejection?: (promise: Promise<unknown>, reason: unknown, isHandled: boolean) => void;
  exit(code: number): never;
  sleep(milliseconds: number): void;

  glue(name: string): any;
  runScript(name: string, source: string, mayAwait: boolean): any;
  runModule(name: string, source: string): Promise<void>;
  runJobs(): void;

  read(path: string | undefined): Uint8Array;
  write(path: string, bytes: Uint8Array, flag: string): void;
  print(descriptor: number, bytes: Uint8Array): void;
  stat(path: string, follows: boolean): string;
  list(path: string): [name: string, kind: string][];
  setTimes(path: string, accessed: number, modified: number): void;
  makeFolder(path: string): void;
  removeFolder(path: string): void;
  removeFile(path: string): void;
  rename(from: string, to: string): void;
  readLink(path: string): string;

  encodingName(label: string): string | undefined;
  decode(label: string, bytes: Uint8Array, isFatal: boolean, isLast: boolean): string | undefined;
  encode(text: string): Uint8Array;
  parseUrl(text: string, base: string | undefined): string | undefined;
  changeUrl(href: string, part: string, value: string): string | undefined;
  parseQuery(query: string): [string, string][];
  encodeQuery(text: string): string;
  request(
    method: string,
    url: string,
    headers: [string, string][],
    body: Uint8Array,
  ): { url: string; status: number; headers: [string, string][]; body: Uint8Array };
  callTool(tool: string, json: string): string;
  availableTools(): string;
};

// QuickJS has these itself.
declare const performance: { now(): number };
declare function queueMicrotask(run: () => void): void;
