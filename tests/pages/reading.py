"""Read and work a page as its user does."""

from selenium.webdriver import ActionChains

HOSTILE = "<img src=x onerror=alert(1)>$a_{$"


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(one => one.innerText.trim())"
    return browser.execute_script(script, selector)


def headings(browser):
    return texts(browser, "#listing thead th")


def column(browser, heading):
    return texts(browser, f"#listing tbody tr > :nth-child({headings(browser).index(heading) + 1})")


def glossary(browser):
    return dict(zip(texts(browser, "dt"), texts(browser, "dd"), strict=True))


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def fits_the_window(browser):
    page = "document.documentElement"
    return browser.execute_script(f"return {page}.scrollWidth <= {page}.clientWidth")
