import { useLocation } from "wouter";

import { useQueryText } from "../paths";

/** The parameters of the address, and a function that changes some. An empty value removes one. */
export function useParameters() {
  const [path, navigate] = useLocation();
  const parameters = new URLSearchParams(useQueryText());
  const change = (values: Record<string, string>) => {
    const next = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(values)) {
      if (value) next.set(name, value);
      else next.delete(name);
    }
    navigate(next.size > 0 ? `${path}?${next}` : path, { replace: true });
  };
  return [parameters, change] as const;
}
