import { useEffect, useRef, useState } from "react";

const PAUSE_MS = 250;

interface Props {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

/** Tells of a change once the typing pauses. */
export function SearchBox({ label, value, onChange }: Props) {
  const [draft, setDraft] = useState<string>();
  const latest = useRef(onChange);
  useEffect(() => {
    latest.current = onChange;
  });
  useEffect(() => {
    if (draft === undefined) return;
    const timer = setTimeout(() => {
      latest.current(draft);
      setDraft(undefined);
    }, PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={draft ?? value}
      onChange={(event) => setDraft(event.target.value)}
    />
  );
}
