interface Props<T extends string> {
  label: string;
  value: T;
  options: Partial<Record<T, string>>;
  onChange: (value: T) => void;
  tabs?: boolean;
}

/** One of a few, as a row of buttons. */
export function Choice<T extends string>({ label, value, options, onChange, tabs }: Props<T>) {
  return (
    <div className={tabs ? "tabs" : "choice"} role="group" aria-label={label}>
      {(Object.keys(options) as T[]).map((option) => (
        <button key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
          {options[option]}
        </button>
      ))}
    </div>
  );
}
