/** Authenticates a TLS client as the user that its certificate names. */
import type { TLSSocket } from 'node:tls';
import type { AccessControl } from '../../acl/access-control.ts';
import type { Client } from '../../execution/client.ts';
import type { Config } from '../../execution/settings/config.ts';
import { encodeText } from '../../execution/settings/value-types.ts';
import { TLS_AUTH_CLIENTS_USER } from './settings.ts';

/** A client whose certificate names no enabled user is treated as one without a certificate. */
export function authenticateByCertificate(
  config: Config,
  access: AccessControl,
  client: Client,
  socket: TLSSocket,
): void {
  const field = config.get(TLS_AUTH_CLIENTS_USER).value;
  if (field === 'off' || !socket.authorized) return;
  const { subject, subjectaltname = '' } = socket.getPeerCertificate();
  // Node quotes a name that contains a comma, and escapes the comma, so this split is unambiguous.
  const uris = subjectaltname.split(', ').flatMap((name) => (name.startsWith('URI:') ? name.slice(4) : []));
  const names = (field === 'uri' ? uris : [subject?.CN ?? []].flat()).map(encodeText);
  const user = names.map((name) => access.users.get(name)).find((candidate) => candidate?.isEnabled);
  if (user !== undefined) client.setUser(user);
  else if (names.length > 0) access.recordDenial(client.call, 'tls-cert', '', names[0]);
}
