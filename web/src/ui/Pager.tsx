import { type ReactNode, useEffect } from "react";

import { number } from "../format";

interface Props {
  /** From 0. */
  page: number;
  size: number;
  total: number;
  onPage: (page: number) => void;
  children?: ReactNode;
}

/** Shows nothing of its own while one page holds all. */
export function Pager({ page, size, total, onPage, children }: Props) {
  const last = Math.max(0, Math.ceil(total / size) - 1);
  // A live list may shrink under its reader.
  useEffect(() => {
    if (page > last) onPage(last);
  }, [page, last, onPage]);
  if (last === 0 && !children) return null;

  const button = (label: string, sign: string, to: number) => (
    <button aria-label={label} disabled={to === page} onClick={() => onPage(to)}>
      {sign}
    </button>
  );
  return (
    <nav className="pager" aria-label="Pages">
      {children}
      <span>
        {number(page * size + 1)}–{number(Math.min(total, (page + 1) * size))} of {number(total)}
      </span>
      {button("First page", "«", 0)}
      {button("Previous page", "‹", Math.max(0, page - 1))}
      {button("Next page", "›", Math.min(last, page + 1))}
      {button("Last page", "»", last)}
    </nav>
  );
}
