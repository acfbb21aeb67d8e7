// Keeps passwords out of messages that repeat what a user wrote.

/** Hides the password of any `user:password@host`, however the rest of the URL is mistyped. */
export function withoutPasswords(text: string): string {
  return text.replace(/\S+/g, (word) => {
    const scheme = /:\/+/.exec(word);
    const end = word.lastIndexOf("@");
    const start = word.indexOf(":", scheme !== null && scheme.index === word.indexOf(":") ? scheme.index + 1 : 0);
    if (start >= 0 && start < end) return `${word.slice(0, start)}:***${word.slice(end)}`;
    // With the host left out, the password stands where a port would.
    return word.replace(/(:\/\/[\w.-]+):(?!\d*(?:[/?#'"]|\W*$))[^'"]+/, "$1:***");
  });
}

export function namesSecret(key: string | number): boolean {
  return /pass|pwd|secret|token/i.test(String(key));
}
