import { type ReactNode, useEffect, useRef, useState } from "react";

interface Props {
  label: ReactNode;
  /** What it is called, if the label does not say. */
  name?: string;
  right?: boolean;
  children: ReactNode | ((close: () => void) => ReactNode);
}

/** A button that opens a panel, which Escape or a move elsewhere closes. */
export function Menu({ label, name, right, children }: Props) {
  const [open, setOpen] = useState(false);
  const whole = useRef<HTMLDivElement>(null);

  useEffect(() => {
    if (!open) return;
    const closeIfOutside = (event: Event) => {
      if (!whole.current?.contains(event.target as Node)) setOpen(false);
    };
    addEventListener("pointerdown", closeIfOutside);
    addEventListener("focusin", closeIfOutside);
    return () => {
      removeEventListener("pointerdown", closeIfOutside);
      removeEventListener("focusin", closeIfOutside);
    };
  }, [open]);

  const close = () => {
    setOpen(false);
    whole.current?.querySelector("button")?.focus();
  };
  return (
    <div className="menu" ref={whole} onKeyDown={(event) => event.key === "Escape" && close()}>
      <button aria-label={name} aria-expanded={open} onClick={() => setOpen(!open)}>
        {label}
      </button>
      {open && (
        <div className={right ? "panel right" : "panel"}>
          {typeof children === "function" ? children(close) : children}
        </div>
      )}
    </div>
  );
}
