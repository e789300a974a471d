/** How a node verifies the TLS certificate of a node that it connects to. */
import type { ConnectionOptions } from 'node:tls';

/** As in Valkey, any certificate from a trusted authority is accepted, because node addresses change. */
export const PEER_VERIFICATION: ConnectionOptions = { rejectUnauthorized: true, checkServerIdentity: () => undefined };
