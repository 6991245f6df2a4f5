import { useMutation } from "@tanstack/react-query";
import type { FormEvent } from "react";

import { lookout, messageOf } from "../api/clients";
import { queries, useLive } from "../api/live";
import { sentence } from "../format";
import { Brand } from "../shell/Brand";
import { Loaded, Notice } from "../ui/notices";
import { useTitle } from "../ui/useTitle";
import { fetchConfig } from "./config";
import { keepHeader } from "./credentials";

function basic(user: string, password: string): string {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

async function signIn(way: "oidc" | { header: string }) {
  if (way === "oidc") return (await import("./oidc")).leaveForProvider();
  if (way.header) await lookout.getViewer({}, { headers: { Authorization: way.header } });
  queries.removeQueries(); // They were another user's.
  keepHeader(way.header, false);
}

export function SignIn({ reason }: { reason: string }) {
  useTitle("Sign in");
  const config = useLive(["config"], fetchConfig, () => 60_000);
  const attempt = useMutation({ mutationFn: signIn, gcTime: 0 });
  const problem = attempt.error ? sentence(messageOf(attempt.error)) : reason;

  const submit =
    (header: (field: (name: string) => string) => string) =>
    (event: FormEvent<HTMLFormElement>) => {
      event.preventDefault();
      const form = new FormData(event.currentTarget);
      attempt.mutate({ header: header((name) => form.get(name) as string) });
    };

  return (
    <main className="sign-in card">
      <Brand />
      <h1>Sign in</h1>
      {problem && <Notice tone="bad">{problem}</Notice>}
      <Loaded query={config}>
        {({ oidc, password, token, anonymous }) => (
          <>
            {oidc && (
              <button className="primary" onClick={() => attempt.mutate("oidc")}>
                Sign in with {new URL(oidc.providerUrl).hostname}
              </button>
            )}
            {password && (
              <form onSubmit={submit((field) => basic(field("user"), field("password")))}>
                <label>
                  User
                  <input name="user" autoComplete="username" autoCapitalize="none" required />
                </label>
                <label>
                  Password
                  <input name="password" type="password" autoComplete="current-password" required />
                </label>
                <button className={oidc ? "" : "primary"} disabled={attempt.isPending}>
                  Sign in with a password
                </button>
              </form>
            )}
            {token && (
              <form onSubmit={submit((field) => `Bearer ${field("token").trim()}`)}>
                <label>
                  Token
                  <input name="token" type="password" autoComplete="off" required />
                </label>
                <button disabled={attempt.isPending}>Sign in with a token</button>
              </form>
            )}
            {anonymous && (
              <button onClick={() => attempt.mutate({ header: "" })}>Go on anonymously</button>
            )}
            <p className="muted">
              {oidc || password || token || anonymous ? "Or run" : "Run"}{" "}
              <code>armadactl lookout</code> in a terminal, for a link that signs you in.
            </p>
          </>
        )}
      </Loaded>
    </main>
  );
}
