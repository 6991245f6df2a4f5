import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { isDisconnection, messageOf } from "../api/clients";
import { sentence } from "../format";
import { Message } from "./Message";

export function Notice({ tone, children }: { tone: "bad" | "warn" | "info"; children: ReactNode }) {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading() {
  return <div className="empty loading">Loading…</div>;
}

/** A query's reply, or why there is none. A reply outlasts a lost connection. */
export function Loaded<T>(props: { query: UseQueryResult<T>; children: (reply: T) => ReactNode }) {
  const { data, error, refetch } = props.query;
  if (error && (data === undefined || !isDisconnection(error))) {
    return (
      <div className="empty" role="alert">
        <p>
          <Message text={sentence(messageOf(error))} />
        </p>
        <button onClick={() => void refetch()}>Try again</button>
      </div>
    );
  }
  return data === undefined ? <Loading /> : props.children(data);
}
