import type { Viewer } from "@proto/armadad/lookout_pb";
import { useCallback, useState } from "react";
import { Link, useLocation } from "wouter";

import { signOut } from "../session/credentials";
import { inUtc, theme } from "../settings";
import { useStore } from "../store";
import { Choice } from "../ui/Choice";
import { Menu } from "../ui/Menu";
import { Brand } from "./Brand";
import { SECTIONS } from "./sections";
import { ShortcutList, useShortcuts } from "./shortcuts";

export function Header({ viewer }: { viewer?: Viewer }) {
  const [path] = useLocation();
  const [helping, setHelping] = useState(false);
  const help = useCallback(() => setHelping(true), []);
  useShortcuts(help);
  return (
    <header className="top">
      <Brand />
      <nav aria-label="Sections">
        {SECTIONS.map(({ label, path: to, covers }) => (
          <Link key={to} href={to} aria-current={covers.test(path) ? "page" : undefined}>
            {label}
          </Link>
        ))}
      </nav>
      <Menu
        label={<span className="user">{viewer?.user ?? "Settings"}</span>}
        name="Settings"
        right
      >
        <Choice
          label="Theme"
          value={useStore(theme)}
          options={{ system: "System", light: "Light", dark: "Dark" }}
          onChange={(value) => theme.set(value)}
        />
        <Choice
          label="Time zone"
          value={useStore(inUtc) ? "utc" : "local"}
          options={{ local: "Local time", utc: "UTC" }}
          onChange={(value) => inUtc.set(value === "utc")}
        />
        <button onClick={help}>Keyboard shortcuts</button>
        <button onClick={signOut}>Sign out</button>
        {viewer && (
          <p className="muted small">
            Signed in as {viewer.user}
            {viewer.groups.length > 0 && ` (${viewer.groups.join(", ")})`}
            <br />
            armadad {viewer.version}
          </p>
        )}
      </Menu>
      {helping && <ShortcutList onClose={() => setHelping(false)} />}
    </header>
  );
}
