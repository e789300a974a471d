/** The passwords with which a node joins a cluster that has no `cluster-secret`, and admits others to it. */

import type { AccessControl } from '../../acl/access-control.ts';
import { hashPassword } from '../../acl/user.ts';
import type { Config } from '../../execution/settings/config.ts';
import { encodeText } from '../../execution/settings/value-types.ts';
import { PRIMARYAUTH } from '../../replication/settings.ts';
import type { BusPasswords } from './password-proof.ts';

/** Lists `primaryauth`, then the passwords of the default user and of unrestricted users, each user's newest first. */
export function getBusPasswords(config: Config, access: AccessControl): BusPasswords {
  const primaryAuth = config.get(PRIMARYAUTH).value;
  const users = [access.defaultUser, ...[...access.users.values()].filter((user) => user.isUnrestricted)];
  const userHashes = users.filter((user) => user.isEnabled).flatMap((user) => [...user.passwordHashes].reverse());
  return {
    isRequired: access.initialUser === undefined,
    hashes: [...new Set([...(primaryAuth ? [hashPassword(encodeText(primaryAuth))] : []), ...userHashes])],
  };
}
