/** An ACL user: its passwords and selectors. Applying rules creates a new User, so an invalid rule changes nothing. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Denial, Permissions } from '../execution/access.ts';
import type { Command } from '../execution/command.ts';
import { REDACTED } from '../execution/redaction.ts';
import { copyString } from '../memory/strings.ts';
import type { Args } from '../protocol/args.ts';
import { RuleError } from './rule-error.ts';
import { type RuleContext, Selector } from './selector.ts';

export const DEFAULT_USER = 'default';
/** Heap sizes: a User without its selectors, and one password hash. */
const USER_OVERHEAD_BYTES = 400;
const PASSWORD_BYTES = 128;

/** `password` is a byte string. */
export function hashPassword(password: string): string {
  return createHash('sha256').update(password, 'latin1').digest('hex');
}

export class User implements Permissions {
  readonly name: string;
  isEnabled = false;
  isPasswordless = false;
  isUnrestricted = false;
  /** SHA-256, in hexadecimal. */
  passwordHashes = new Set<string>();
  /** The first is the root selector, which rules outside parentheses change. */
  selectors: Selector[];
  /** The estimated heap size, set by `withRules`. */
  sizeBytes = 0;
  /** Only reported: every RESTORE payload is validated, for any user. */
  private payloadFlag = 'sanitize-payload';

  constructor(name: string, context: RuleContext) {
    if (/[ \t-\r\0]/.test(name)) throw new RuleError("Usernames can't contain spaces or null characters");
    if (name === '') throw new RuleError("Usernames can't be empty");
    this.name = name;
    this.selectors = [new Selector(context.startsWithAllChannels)];
  }

  get flags(): string[] {
    return [this.isEnabled ? 'on' : 'off', ...(this.isPasswordless ? ['nopass'] : []), this.payloadFlag];
  }

  /** Returns a copy with `rules` (byte strings) applied. Throws a RuleError that names the invalid rule. */
  withRules(rules: readonly string[], context: RuleContext): User {
    const user = Object.assign(new User(this.name, context), this);
    user.selectors = [this.selectors[0].copy(), ...this.selectors.slice(1)];
    user.passwordHashes = new Set(this.passwordHashes);
    for (const rule of joinSelectors(rules)) {
      try {
        user.applyRule(rule, context);
      } catch (error) {
        if (!(error instanceof RuleError)) throw error;
        throw new RuleError(`Error in ACL SETUSER modifier '${redactRule(rule)}': ${error.message}`);
      }
    }
    user.selectors[0].finishRules();
    const ownBytes = USER_OVERHEAD_BYTES + user.name.length + user.passwordHashes.size * PASSWORD_BYTES;
    user.sizeBytes = user.selectors.reduce((sum, selector) => sum + selector.sizeBytes, ownBytes);
    user.isUnrestricted = user.selectors.some((selector) => selector.isUnrestricted);
    return user;
  }

  /** Constant-time: the duration reveals neither a matching prefix nor which hash matched. */
  acceptsPassword(password: string): boolean {
    const actualHash = Buffer.from(hashPassword(password));
    const matches = [...this.passwordHashes].filter((hash) => timingSafeEqual(Buffer.from(hash), actualHash));
    return this.isEnabled && (this.isPasswordless || matches.length > 0);
  }

  findDenial(command: Command, args: Args, dbIndex: number): Denial | undefined {
    const { selectors } = this;
    let closestDenial = selectors[0].findDenial(command, args, dbIndex);
    for (let i = 1; closestDenial !== undefined && i < selectors.length; i++) {
      const denial = selectors[i].findDenial(command, args, dbIndex);
      if (denial === undefined || (denial.reason - closestDenial.reason || denial.index - closestDenial.index) > 0)
        closestDenial = denial;
    }
    return closestDenial;
  }

  canReadAllKeys(command: Command, args: Args, dbIndex: number): boolean {
    return this.selectors.some((selector) => selector.readsAnyKey && !selector.findDenial(command, args, dbIndex));
  }

  /** Returns the tokens of this user's line in ACL LIST and in files. */
  describe(): string[] {
    const [root, ...otherSelectors] = this.selectors.map((selector) => selector.describe());
    const hashes = [...this.passwordHashes].map((hash) => `#${hash}`);
    return [
      'user',
      this.name,
      ...this.flags,
      ...hashes,
      ...root,
      ...otherSelectors.map((rules) => `(${rules.join(' ')})`),
    ];
  }

  private applyRule(rule: string, context: RuleContext): void {
    const keyword = rule.toLowerCase();
    if (keyword === 'on' || keyword === 'off') this.isEnabled = keyword === 'on';
    else if (keyword === 'sanitize-payload' || keyword === 'skip-sanitize-payload') this.payloadFlag = keyword;
    else if (keyword === 'nopass' || keyword === 'resetpass') {
      this.isPasswordless = keyword === 'nopass';
      this.passwordHashes.clear();
    } else if (keyword === 'reset') Object.assign(this, new User(this.name, context));
    else if (keyword === 'clearselectors') this.selectors = [this.selectors[0]];
    else if (/^[><#!]/.test(rule)) this.changePasswords(rule[0], rule.slice(1));
    else if (rule.startsWith('(') && rule.endsWith(')')) {
      const selector = new Selector(context.startsWithAllChannels);
      for (const selectorRule of splitRules(rule.slice(1, -1))) selector.applyRule(copyString(selectorRule), context);
      selector.finishRules();
      this.selectors.push(selector);
    } else if (rule !== '') this.selectors[0].applyRule(rule, context);
  }

  private changePasswords(operator: string, text: string): void {
    const hash = operator === '>' || operator === '<' ? hashPassword(text) : text;
    if (!/^[\da-f]{64}$/.test(hash)) {
      throw new RuleError(
        'The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters',
      );
    }
    if (operator === '>' || operator === '#') {
      this.isPasswordless = false;
      this.passwordHashes.add(hash);
    } else if (!this.passwordHashes.delete(hash)) {
      throw new RuleError('The password you are trying to remove from the user does not exist');
    }
  }
}

export function splitRules(text: string): string[] {
  return text.match(/[^ \t-\r]+/g) ?? [];
}

/** Joins the tokens of each parenthesized selector into one rule. */
function joinSelectors(tokens: readonly string[]): string[] {
  const rules: string[] = [];
  let selectorTokens: string[] = [];
  for (const token of tokens) {
    if (selectorTokens.length === 0 && !token.startsWith('(')) rules.push(token);
    else if (token.endsWith(')')) {
      rules.push([...selectorTokens, token].join(' '));
      selectorTokens = [];
    } else selectorTokens.push(token);
  }
  if (selectorTokens.length > 0)
    throw new RuleError(`Unmatched parenthesis in acl selector starting at '${redactRule(selectorTokens[0])}'.`);
  return rules;
}

/** Prepares `rule` for an error message: truncates it and redacts a password, even a misplaced one. */
function redactRule(rule: string): string {
  return rule.slice(0, 256).replace(/((?:^|[\s(])[><#!]).*/s, `$1${REDACTED}`);
}
