import { existsSync } from "node:fs";
import { join } from "node:path";

function findChromium(): string {
  const onPath = (process.env.PATH ?? "").split(":").map((folder) => join(folder, "chromium"));
  const found = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!found) throw new Error("no chromium; run scripts/install-deps browser, or set CHROMIUM");
  return found;
}

/** For the system's Chromium, which is to reach nothing but loopback. */
export const launchOptions = {
  executablePath: findChromium(),
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
};
