import { Link } from "wouter";

import { jobPath } from "../paths";

// Splitting by it puts commands and job ids at the odd places.
const SPECIAL = /(`[^`\n]+`|\b[0-7][0-9a-hjkmnp-tv-z]{25}\b)/;

/** A sentence of the daemon's, with its job ids as links and its commands as code. */
export function Message({ text }: { text: string }) {
  return text.split(SPECIAL).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("`")) return <code key={index}>{part.slice(1, -1)}</code>;
    return (
      <Link key={index} href={jobPath(part)}>
        {part}
      </Link>
    );
  });
}
