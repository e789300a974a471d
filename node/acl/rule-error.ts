/** An invalid ACL rule. The message is Valkey's, because tools match on it. */
export class RuleError extends Error {}

export const BAD_SYNTAX = 'Syntax error';
