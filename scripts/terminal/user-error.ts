/** A failure that the user can fix. Its message is one line with the cause and the fix, shown without a stack. */
export class UserError extends Error {}
