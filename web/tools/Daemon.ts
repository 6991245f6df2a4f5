// A throw-away armadad, for the tests and the demonstration.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const REPO = fileURLToPath(new URL("../..", import.meta.url));
const BIN = resolve(REPO, process.env.ARMADA_BIN_DIR ?? "build/bin");

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export class Daemon {
  /** Where its commands, and so its jobs, run. */
  readonly folder = mkdtempSync(join(tmpdir(), "lookout-"));
  private readonly state = join(this.folder, ".state");

  /** Takes effect at its next start. */
  configure(config: object) {
    mkdirSync(this.state, { recursive: true, mode: 0o700 });
    writeFileSync(join(this.state, "config.yaml"), JSON.stringify(config), { mode: 0o600 });
  }

  /** Runs a program that knows nothing of the user's own daemon and contexts. Returns its output. */
  async run(program: string, args: string[], input = ""): Promise<string> {
    const env = { PATH: `${BIN}:/usr/bin:/bin`, HOME: this.folder, ARMADA_HOME: this.state };
    const running = promisify(execFile)(program, args, {
      cwd: this.folder,
      env,
      maxBuffer: 64 << 20,
    });
    running.child.stdin!.on("error", () => undefined).end(input); // It need not read any.
    return (await running).stdout.trim();
  }

  ctl(...args: string[]) {
    return this.run("armadactl", args);
  }

  /** Queues a shell script. Flags in a string are split at spaces. Returns the jobs' ids. */
  async submit(flags: string | string[], script: string): Promise<[string, ...string[]]> {
    const options = typeof flags === "string" ? flags.split(" ") : flags;
    const ids = await this.ctl("submit", "-o", "id", ...options, "--", "sh", "-c", script);
    return ids.split("\n") as [string, ...string[]];
  }

  /** Until the jobs have ended, however they do. */
  async wait(...ids: string[]) {
    await this.ctl("wait", ...ids).catch((error: Error & { code?: number }) => {
      if (error.code !== 1) throw error;
    });
  }

  async jobs(...flags: string[]) {
    const text = await this.ctl("get", "jobs", "-o", "json", ...flags);
    return JSON.parse(text) as { id: string; state: string; priority: number }[];
  }

  /** Lets a job go on that waits in `gate(name)`. */
  open(name: string) {
    writeFileSync(join(this.folder, name), "");
  }

  async remove() {
    await this.ctl("daemon", "stop", "--cancel-jobs");
    rmSync(this.folder, { recursive: true });
  }
}

export const gate = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;
