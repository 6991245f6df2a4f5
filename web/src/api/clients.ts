import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { Batch } from "@proto/armadad/control_pb";
import { Cluster } from "@proto/armadad/fleet_pb";
import { Lookout } from "@proto/armadad/lookout_pb";
import { Monitor } from "@proto/armadad/monitor_pb";
import { Remotes } from "@proto/armadad/remotes_pb";

import { BASE } from "../paths";
import { authorization, refuse } from "../session/credentials";
import { Store } from "../store";

/** When the daemon stopped answering, in milliseconds. Undefined while it answers. */
export const disconnectedSince = new Store<number | undefined>(undefined);

/** Whether the call failed on its way, so that the same call may work later. */
export function isDisconnection(error: unknown): boolean {
  const { code, cause } = ConnectError.from(error);
  return code === Code.Unavailable || cause instanceof TypeError;
}

export function messageOf(error: unknown): string {
  const { cause, rawMessage } = ConnectError.from(error);
  return cause instanceof TypeError ? "the daemon does not answer" : rawMessage;
}

const session: Interceptor = (next) => async (request) => {
  // The sign-in page tries a header of its own.
  const trial = request.header.has("Authorization");
  let header = "";
  try {
    if (!trial) header = await authorization();
    if (header) request.header.set("Authorization", header);
    const reply = await next(request);
    disconnectedSince.set(undefined);
    return reply;
  } catch (error) {
    if (request.signal.aborted) throw error;
    disconnectedSince.set(
      isDisconnection(error) ? (disconnectedSince.get() ?? Date.now()) : undefined,
    );
    if (!trial && ConnectError.from(error).code === Code.Unauthenticated) {
      refuse(header && `Your sign-in has ended: ${messageOf(error)}`);
    }
    throw error;
  }
};

export const transport = createConnectTransport({
  baseUrl: `${BASE}/api`,
  useBinaryFormat: true,
  interceptors: [session],
});

export const lookout = createClient(Lookout, transport);
export const batch = createClient(Batch, transport);
export const monitor = createClient(Monitor, transport);
export const cluster = createClient(Cluster, transport);
export const remotes = createClient(Remotes, transport);
