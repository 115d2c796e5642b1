import java.util.stream.IntStream;

/** The JVM uses faults for null checks, stack limits and safepoints. */
public class Busy {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static int length(int number) {
        String text = number % 100_000 == 0 ? null : Integer.toString(number);
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 3_000_000).parallel().map(Busy::length).sum());
        try {
            descend(0);
        } catch (StackOverflowError expected) {
            System.out.println("overflowed");
        }
        System.gc();
        System.exit(new ProcessBuilder("echo", "child").inheritIO().start().waitFor());
    }
}
