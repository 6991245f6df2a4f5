import { type FormEvent, type ReactNode, useState } from "react";

interface Props {
  offered: string[];
  chosen: string[];
  /** One that cannot be taken away. */
  fixed?: string;
  labelOf: (id: string) => ReactNode;
  onChange: (chosen: string[]) => void;
}

/** Chooses fields and annotations, and their order: for columns, or for groups. */
export function FieldPicker({ offered, chosen, fixed, labelOf, onChange }: Props) {
  const [key, setKey] = useState("");
  const moveUp = (index: number) =>
    onChange(chosen.with(index - 1, chosen[index]!).with(index, chosen[index - 1]!));
  const addAnnotation = (event: FormEvent) => {
    event.preventDefault();
    onChange([...new Set([...chosen, `@${key}`])]);
    setKey("");
  };
  return (
    <>
      <ul className="picker">
        {[...new Set([...chosen, ...offered])].map((id, index) => {
          const on = chosen.includes(id);
          return (
            <li key={id}>
              <label>
                <input
                  type="checkbox"
                  checked={on}
                  disabled={on && id === fixed}
                  onChange={() => onChange(on ? chosen.filter((c) => c !== id) : [...chosen, id])}
                />
                {labelOf(id)}
              </label>
              {on && index > 0 && (
                <button className="icon" aria-label={`Move ${id} up`} onClick={() => moveUp(index)}>
                  ↑
                </button>
              )}
            </li>
          );
        })}
      </ul>
      <form className="inline" onSubmit={addAnnotation}>
        <input
          aria-label="Annotation key"
          placeholder="Annotation key"
          required
          value={key}
          onChange={(event) => setKey(event.target.value.replace(/[\s,]/g, ""))}
        />
        <button>Add</button>
      </form>
    </>
  );
}
