import { keptStore } from "./store";

export type Theme = "system" | "light" | "dark";

export const theme = keptStore<Theme>("theme", (kept) =>
  kept === "light" || kept === "dark" ? kept : "system",
);

export const inUtc = keptStore("utc", (kept) => kept === true);

export function followTheme() {
  const apply = () => (document.documentElement.dataset.theme = theme.get());
  apply();
  theme.subscribe(apply);
}
