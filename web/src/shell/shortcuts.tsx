import { useEffect } from "react";
import { useLocation } from "wouter";

import { Dialog } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import { SECTIONS } from "./sections";

const TYPED_IN = "input:not([type=checkbox]), select, textarea, dialog";

/** Moves between the elements marked data-row, of which each row of a table has one. */
function moveFocus(step: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const current = document.activeElement?.closest("tr")?.querySelector<HTMLElement>("[data-row]");
  rows[current ? rows.indexOf(current) + step : 0]?.focus();
}

function tickRow() {
  document.activeElement?.closest("tr")?.querySelector<HTMLElement>("[type=checkbox]")?.click();
}

export function useShortcuts(help: () => void) {
  const [, navigate] = useLocation();
  useEffect(() => {
    const actions: Record<string, () => void> = {
      "/": () => document.querySelector<HTMLElement>("[type=search]")?.focus(),
      "?": help,
      j: () => moveFocus(1),
      k: () => moveFocus(-1),
      x: tickRow,
    };
    for (const { key, path } of SECTIONS) actions[`g ${key}`] = () => navigate(path);

    let prefix = "";
    const onKey = (event: KeyboardEvent) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const target = event.target as HTMLElement;
      if (event.key === "Escape" && target.matches("[type=search]")) {
        event.preventDefault(); // It would empty the box.
        target.blur();
      }
      if (target.closest(TYPED_IN)) return;
      const action = actions[prefix + event.key];
      prefix = event.key === "g" ? "g " : "";
      if (!action) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [help, navigate]);
}

export function ShortcutList({ onClose }: { onClose: () => void }) {
  const shortcuts = [
    ["/", "Search the table or the log"],
    ["Esc", "Leave the search box, or close a menu"],
    ["j", "Next row"],
    ["k", "Previous row"],
    ["x", "Tick the row"],
    ["Enter", "Open the row"],
    ...SECTIONS.map(({ key, label }) => [`g ${key}`, `Go to ${label}`]),
    ["?", "This list"],
  ];
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <Facts rows={shortcuts.map(([keys, does]) => [<kbd>{keys}</kbd>, does])} />
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}
