/** Loads and saves users: in `aclfile`, or as `user` lines of the configuration together with `requirepass`. */

import type { FeatureContext } from '../execution/feature-context.ts';
import type { Config } from '../execution/settings/config.ts';
import { readConfigText } from '../execution/settings/config-file.ts';
import { ConfigError, type Directive } from '../execution/settings/directive.ts';
import { saveConfigFile } from '../execution/settings/save-file.ts';
import { decodeText, encodeText } from '../execution/settings/value-types.ts';
import { BIND, PROTECTED_MODE } from '../execution/shared-settings.ts';
import type { Disk } from '../platform/disk.ts';
import { isLoopback } from '../protocol/addresses.ts';
import type { AccessControl, Users } from './access-control.ts';
import { RuleError } from './rule-error.ts';
import { ACLFILE, REQUIREPASS } from './settings.ts';
import { DEFAULT_USER, splitRules, User } from './user.ts';

const PASSWORDLESS_USER_FIX =
  'Set requirepass, or declare that user: "user default on nopass ~* &* +@all" lets everyone in.';

/** A user's name and rules, as byte strings. */
type Declaration = Pick<Directive, 'args' | 'location'>;

export function withRequiredPassword(user: User, password: string, access: AccessControl): User {
  return user.withRules(password === '' ? ['nopass'] : ['resetpass', `>${encodeText(password)}`], access);
}

/** Throws a ConfigError for the first invalid declaration. */
export function loadUsers({ config, logger, platform }: FeatureContext, access: AccessControl): Users {
  const path = config.get(ACLFILE).value;
  const lines = config.statements.filter(({ name }) => name === 'user');
  if (path !== '' && lines.length > 0) {
    throw new ConfigError(
      'invalid-user',
      lines[0].location,
      'users are declared both here and by aclfile. Move this one to the ACL file.',
    );
  }
  const declarations =
    path === ''
      ? lines.map(({ args, location }) => ({ args: args.map(encodeText), location }))
      : readAclFile(platform.disk, path);
  const users = new Map(
    declarations.map((declaration) => createDeclaredUser(declaration, access)).map((user) => [user.name, user]),
  );
  if (!users.has(DEFAULT_USER) && config.get(REQUIREPASS).value === '') {
    checkPasswordlessDefaultUser(config, users.size);
    if (users.size > 0)
      logger.warn(
        `The default user is not declared, so it may do everything without a password. ${PASSWORDLESS_USER_FIX}`,
      );
  }
  const defaultUser = users.get(DEFAULT_USER) ?? access.createUnrestrictedDefaultUser();
  // A saved `nopass` must not override a password that was added later.
  const password = defaultUser.isPasswordless ? config.get(REQUIREPASS).value : '';
  return users.set(DEFAULT_USER, password === '' ? defaultUser : withRequiredPassword(defaultUser, password, access));
}

function acceptsRemoteClients(config: Config): boolean {
  return (
    !config.get(PROTECTED_MODE).value &&
    config.get(BIND).value.some((address) => !isLoopback(address.replace(/^-/, '')))
  );
}

/** Throws a ConfigError if the configuration suggests that the default user unintentionally has no password. */
function checkPasswordlessDefaultUser(config: Config, userCount: number): void {
  const path = config.get(ACLFILE).value;
  // A failed copy or an unfilled template leaves such a file.
  if (path !== '' && userCount === 0) {
    throw new ConfigError(
      'missing-password',
      path,
      `the file declares no user, so the default user would need no password. ${PASSWORDLESS_USER_FIX}`,
    );
  }
  if (!acceptsRemoteClients(config)) return;
  const consequence = `With protected-mode no, other hosts could do everything without a password. ${PASSWORDLESS_USER_FIX}`;
  if (path !== '')
    throw new ConfigError('missing-password', path, `the file does not declare the default user. ${consequence}`);
  if (config.hasEmptyPasswordFlag)
    throw new ConfigError('missing-password', '--requirepass', `the value is empty. ${consequence}`);
}

function readAclFile(disk: Disk, path: string): Declaration[] {
  const names = new Set<string>();
  return readConfigText(disk, path, 'aclfile').lines.flatMap((line, index) => {
    const location = `${path}:${index + 1}`;
    const [keyword, ...args] = splitRules(line);
    if (keyword === undefined || keyword.startsWith('#')) return [];
    if (keyword !== 'user')
      throw new ConfigError('invalid-user', location, 'the line should start with user keyword and a name.');
    if (names.has(args[0]))
      throw new ConfigError('invalid-user', location, `Duplicate user '${args[0]}' found. Keep one line.`);
    names.add(args[0]);
    return { args, location };
  });
}

function createDeclaredUser({ args: [name = '', ...rules], location }: Declaration, access: AccessControl): User {
  try {
    return new User(name, access).withRules(rules, access);
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    // The message quotes the rule as a byte string.
    const message = Buffer.from(error.message, 'latin1').toString();
    throw new ConfigError(
      'invalid-user',
      location,
      `${message.replace('ACL SETUSER modifier', 'the rule').replace(/\.$/, '')}.`,
    );
  }
}

export function listSortedUsers({ users }: AccessControl): User[] {
  return [...users.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function saveAclFile(disk: Disk, path: string, access: AccessControl): void {
  const text = listSortedUsers(access).map((user) => `${user.describe().join(' ')}\n`);
  saveConfigFile(disk, path, Buffer.from(text.join(''), 'latin1'));
}

/** Returns the `user` lines for CONFIG REWRITE. The default user is omitted if `requirepass` alone describes it. */
export function buildUserLines(config: Config, access: AccessControl): string[][] {
  if (config.get(ACLFILE).value !== '') return [];
  const impliedDefaultLine = withRequiredPassword(
    access.createUnrestrictedDefaultUser(),
    config.get(REQUIREPASS).value,
    access,
  )
    .describe()
    .join(' ');
  const lines = listSortedUsers(access).map((user) => user.describe());
  return lines.filter((tokens) => tokens.join(' ') !== impliedDefaultLine).map((tokens) => tokens.map(decodeText));
}
