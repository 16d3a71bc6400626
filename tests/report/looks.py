"""Whether a page can be read on a phone, and used with the keyboard alone."""

CLIPPED = """() => [...document.querySelectorAll("html, body *:not(svg *, textarea, input)")]
    .filter(each => each.matches("html, .panel") || getComputedStyle(each).overflow !== "visible")
    .filter(each => each.localName !== "hr")
    .filter(each => each.scrollWidth > each.clientWidth + 1
        || each.localName !== "html" && each.scrollHeight > each.clientHeight + 1)
    .map(each => each.outerHTML.slice(0, 80))"""

# WCAG's contrast of each text, which is painted on a canvas over its ancestors' backgrounds.
FAINT = """() => {
    const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
    function paint(colour, opacity = 1) {
        Object.assign(canvas, {fillStyle: colour, globalAlpha: opacity}).fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map(v => v <= 10 ? v / 3295 : ((v / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    }
    return [...document.querySelectorAll("body *")].filter(each => {
        const hasText = [...each.childNodes].some(node => node.data?.trim());
        if (!hasText || !each.checkVisibility() || each.localName === "title") return false;
        const styles = [];
        for (let at = each; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
        const ground = styles.map(style => paint(style.backgroundColor)).at(-1);
        const opacity = styles.reduce((product, style) => product * style.opacity, 1);
        const ink = paint(styles.at(-1)[each.localName === "text" ? "fill" : "color"], opacity);
        return Math.max(ink / ground, ground / ink) < 4.5;
    }).map(each => each.outerHTML.slice(0, 80));
}"""

OUTLINED = """() => document.activeElement === document.body
    || parseFloat(getComputedStyle(document.activeElement).outlineWidth) >= 2"""


def check_looks(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(CLIPPED) == []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(FAINT) == []
    for _ in range(6):
        page.keyboard.press("Tab")
        assert page.evaluate(OUTLINED)
