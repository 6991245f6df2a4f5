import { type FormEvent, useState } from "react";
import { Link } from "wouter";

import { keptStore, useStore } from "../store";
import { Menu } from "../ui/Menu";
import { type View, viewQuery } from "./view";

interface Saved {
  name: string;
  query: string;
}

const savedViews = keptStore<Saved[]>("views", (kept) =>
  (Array.isArray(kept) ? (kept as Partial<Saved>[]) : []).filter(
    (view): view is Saved => typeof view.name === "string" && typeof view.query === "string",
  ),
);

export function SavedViews({ view }: { view: View }) {
  const saved = useStore(savedViews);
  const [name, setName] = useState("");
  const query = viewQuery({ ...view, page: 0 });
  const current = saved.find((other) => other.query === query);
  const without = (gone: string) => saved.filter((other) => other.name !== gone);
  const save = (event: FormEvent) => {
    event.preventDefault();
    savedViews.set([...without(name.trim()), { name: name.trim(), query }]);
    setName("");
  };
  return (
    <Menu label={current ? `View: ${current.name}` : "Views"} right>
      {(close) => (
        <>
          {saved.length === 0 ? (
            <p className="muted">Save the filters, groups, order and columns in this browser.</p>
          ) : (
            <ul className="picker">
              {saved.map((other) => (
                <li key={other.name}>
                  <Link className="clip" href={`/?${other.query}`} onClick={close}>
                    {other.name}
                  </Link>
                  <button
                    className="icon"
                    aria-label={`Delete ${other.name}`}
                    onClick={() => savedViews.set(without(other.name))}
                  >
                    ×
                  </button>
                </li>
              ))}
            </ul>
          )}
          <form className="inline" onSubmit={save}>
            <input
              aria-label="Name of this view"
              placeholder="Name of this view"
              required
              pattern=".*\S.*"
              maxLength={40}
              value={name}
              onChange={(event) => setName(event.target.value)}
            />
            <button>Save</button>
          </form>
        </>
      )}
    </Menu>
  );
}
