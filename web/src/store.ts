import { useSyncExternalStore } from "react";

/** A value outside React, which components can follow. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private value: T) {}

  readonly get = () => this.value;

  set(value: T) {
    if (Object.is(value, this.value)) return;
    this.value = value;
    for (const listener of this.listeners) listener();
  }

  readonly subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };
}

export function useStore<T>(store: Store<T>): T {
  return useSyncExternalStore(store.subscribe, store.get);
}

/** A store that the browser keeps, and shares between its tabs. `check` vets what was kept. */
export function keptStore<T>(name: string, check: (kept: unknown) => T): Store<T> {
  const key = `lookout.${name}`;
  const read = () => {
    try {
      return check(JSON.parse(localStorage.getItem(key) ?? "null"));
    } catch {
      return check(null);
    }
  };
  const store = new Store(read());
  store.subscribe(() => localStorage.setItem(key, JSON.stringify(store.get())));
  addEventListener("storage", (event) => {
    if (event.key === key) store.set(read());
  });
  return store;
}
