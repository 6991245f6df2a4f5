import { type FormEvent, useId, useState } from "react";

import { FIELDS } from "./fields";
import { EXAMPLES, type Filter, kindOf, parseAmount, type Test, TESTS } from "./filters";
import { NEWEST_FIRST, useGroups } from "./queries";

const ANNOTATION = "@";
// Those with few values, which are cheap to list.
const SUGGESTED = ["queue", "jobSet", "owner", "namespace", "executor", "pool", "node"];

export function FilterForm({ onAdd }: { onAdd: (filter: Filter) => void }) {
  const [field, setField] = useState("queue");
  const [key, setKey] = useState("");
  const [chosenTest, setTest] = useState<Test>("is");
  const [value, setValue] = useState("");
  const [refused, setRefused] = useState(false);
  const suggestions = useId();
  const kind = kindOf(field);
  const tests = Object.keys(TESTS[kind]) as Test[];
  const test = tests.includes(chosenTest) ? chosenTest : tests[0]!;

  const submit = (event: FormEvent) => {
    event.preventDefault();
    const text = value.trim();
    if (kind in EXAMPLES && parseAmount(kind, text) === undefined) return setRefused(true);
    onAdd({ field: field === ANNOTATION ? field + key : field, test, values: [text] });
  };
  return (
    <form onSubmit={submit} onChange={() => setRefused(false)}>
      <select aria-label="Field" autoFocus value={field} onChange={(e) => setField(e.target.value)}>
        {[...FIELDS].map(
          ([id, { label }]) =>
            id !== "state" && (
              <option key={id} value={id}>
                {label}
              </option>
            ),
        )}
        <option value={ANNOTATION}>Annotation</option>
      </select>
      {field === ANNOTATION && (
        <input
          aria-label="Annotation key"
          placeholder="Key"
          required
          value={key}
          onChange={(event) => setKey(event.target.value.trim())}
        />
      )}
      <select aria-label="Test" value={test} onChange={(e) => setTest(e.target.value as Test)}>
        {tests.map((option) => (
          <option key={option} value={option}>
            {TESTS[kind][option]}
          </option>
        ))}
      </select>
      <input
        aria-label="Value"
        placeholder={EXAMPLES[kind] ?? "Value"}
        list={suggestions}
        autoComplete="off"
        value={value}
        onChange={(event) => setValue(event.target.value)}
      />
      {SUGGESTED.includes(field) && <Suggestions key={field} id={suggestions} field={field} />}
      {refused && (
        <p className="error" role="alert">
          Write {EXAMPLES[kind]}.
        </p>
      )}
      <button className="primary">Add filter</button>
    </form>
  );
}

function Suggestions({ id, field }: { id: string; field: string }) {
  const { data } = useGroups(field, { filters: [], order: NEWEST_FIRST, page: 0, size: 100 });
  const values = [...new Set(data?.groups.map((group) => group.value))].filter(Boolean).sort();
  return (
    <datalist id={id}>
      {values.map((value) => (
        <option key={value} value={value} />
      ))}
    </datalist>
  );
}
